//go:build rabbitmq && unix

package differential

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// startRabbitMQ runs a node with an epmd of its own, both on loopback, and returns its AMQP address.
func startRabbitMQ(t testing.TB) string {
	return startRabbitMQWith(t, "rabbitmq_consistent_hash_exchange", "")
}

// startRabbitMQWith takes its plugins, and more lines for its configuration.
func startRabbitMQWith(t testing.TB, plugins, settings string) string {
	dir, ports := t.TempDir(), freePorts(t, 3)
	amqpPort, epmdPort, nodePort := ports[0], ports[1], ports[2]
	config := fmt.Sprintf("listeners.tcp.1 = 127.0.0.1:%s\ndistribution.listener.interface = 127.0.0.1\nlog.console = false\n", amqpPort)
	check(t, os.WriteFile(filepath.Join(dir, "rabbitmq.conf"), []byte(config+settings), 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "plugins"), []byte("["+plugins+"].\n"), 0o600))
	environment := append(os.Environ(),
		"HOME="+dir, "ERL_EPMD_ADDRESS=127.0.0.1", "ERL_EPMD_PORT="+epmdPort,
		"RABBITMQ_NODENAME=differential@localhost", "RABBITMQ_DIST_PORT="+nodePort,
		"RABBITMQ_CONFIG_FILE="+filepath.Join(dir, "rabbitmq.conf"), "RABBITMQ_ENABLED_PLUGINS_FILE="+filepath.Join(dir, "plugins"),
		"RABBITMQ_MNESIA_BASE="+filepath.Join(dir, "db"), "RABBITMQ_LOG_BASE="+filepath.Join(dir, "log"),
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=+sbwt none +sbwtdcpu none +sbwtdio none")
	serve(t, dir, environment, "entering the main", "epmd", "-d", "-d")
	serve(t, dir, environment, "completed with", "rabbitmq-server")
	return net.JoinHostPort("127.0.0.1", amqpPort)
}

func freePorts(t testing.TB, count int) (ports []string) {
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		defer listener.Close()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}

// serve starts a program, and waits until it says that it is ready. It is ended with its children when the test is.
func serve(t testing.TB, dir string, environment []string, ready, program string, arguments ...string) {
	output, err := os.Create(filepath.Join(dir, program+".out"))
	check(t, err)
	defer output.Close()
	cmd := exec.Command(program, arguments...)
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = environment, dir, output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	check(t, cmd.Start())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = cmd.Wait()
	}()
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		<-ended
	})
	for deadline := time.Now().Add(3 * time.Minute); time.Now().Before(deadline); {
		select {
		case <-ended:
			said, _ := os.ReadFile(output.Name())
			t.Fatalf("%s stopped:\n%s", program, said)
		case <-time.After(100 * time.Millisecond):
		}
		if said, _ := os.ReadFile(output.Name()); bytes.Contains(said, []byte(ready)) {
			return
		}
	}
	t.Fatalf("%s is not ready", program)
}
