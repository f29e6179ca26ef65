# The order does not matter: the Namespace goes in first.
apiVersion: v1
kind: ConfigMapList
items:
  - metadata: {name: prices}
    data: {currency: EUR}
  - metadata: {name: opening-hours}
    data: {weekdays: "9-17"}
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
