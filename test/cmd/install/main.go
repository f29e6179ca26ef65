// Install installs the lab's servers of a release, and prints the paths of kube-apiserver and etcd.
//
//	go run -C test ./cmd/install 1.37
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/kubefluent/kubefluent/test/lab"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: install RELEASE")
	}
	apiServer, etcd, err := lab.Binaries(context.Background(), os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(apiServer, etcd)
}
