package lab

import "context"

// Emulate restarts the API server so that it behaves as an earlier release, such as "1.33".
func (c *Cluster) Emulate(ctx context.Context, version string) (err error) {
	kill(c.apiServer)
	c.apiServer, err = c.launch(c.apiServer.Path, append(c.apiServer.Args[1:], "--emulated-version", version)...)
	if err != nil {
		return err
	}
	return c.awaitOK(ctx, "/readyz")
}
