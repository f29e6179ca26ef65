package main

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// operandsOf returns what one Shop consists of. Apply gives each the Shop's namespace.
func operandsOf(name, image string) []runtime.Object {
	named, labels := metav1.ObjectMeta{Name: name}, map[string]string{"shop": name}
	selector := &metav1.LabelSelector{MatchLabels: labels}
	web := []networkingv1.NetworkPolicyPort{{Port: new(intstr.FromInt32(80))}}
	pod := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels},
		Spec: corev1.PodSpec{
			ServiceAccountName: name,
			Containers:         []corev1.Container{{Name: "web", Image: image}},
		},
	}
	return []runtime.Object{
		&corev1.ServiceAccount{ObjectMeta: named},
		&corev1.ConfigMap{ObjectMeta: named, Data: map[string]string{"title": name}},
		&appsv1.Deployment{ObjectMeta: named, Spec: appsv1.DeploymentSpec{Selector: selector, Template: pod}},
		&corev1.Service{
			ObjectMeta: named,
			Spec:       corev1.ServiceSpec{Selector: labels, Ports: []corev1.ServicePort{{Port: 80}}},
		},
		&policyv1.PodDisruptionBudget{
			ObjectMeta: named,
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selector, MaxUnavailable: new(intstr.FromInt32(1))},
		},
		&networkingv1.NetworkPolicy{ObjectMeta: named, Spec: networkingv1.NetworkPolicySpec{
			PodSelector: *selector,
			Ingress:     []networkingv1.NetworkPolicyIngressRule{{Ports: web}},
		}},
	}
}
