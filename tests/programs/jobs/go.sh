# Build and run a Go program that uses goroutines, time zones and the user database.
# needs: golang-go tzdata
set -euo pipefail
cat >main.go <<'GO'
package main

import (
	"fmt"
	"os/user"
	"time"
)

func main() {
	zone, _ := time.LoadLocation("Africa/Cairo")
	times := make(chan time.Time)
	go func() { times <- time.Unix(1e9, 0).In(zone) }()
	fmt.Println(<-times)
	root, err := user.LookupId("0")
	if err != nil {
		panic(err)
	}
	fmt.Println(root.Username)
}
GO
GOPROXY=off go run main.go
