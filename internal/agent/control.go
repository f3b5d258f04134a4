//go:build linux

package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/internal/agent/remote"
)

const (
	// allProcesses is the pid that addresses every process.
	allProcesses = 0

	// dialTimeout bounds the wait for an agent whose backlog of connections is full.
	dialTimeout = time.Second
)

// Commands are what [Control] takes. [ProfileCommand] needs the argument that [ProfileFor] gives it.
var Commands = []string{
	"status", "on", "off", "always", "sampled", "region", "graph-nodes", "whole-graphs", ProfileCommand,
}

// An Answer is what one process said to a command. The agent sends each as one JSON message.
type Answer struct {
	PID     int64 // It is zero if the agent itself refuses.
	Service string
	State   string
	Error   string
}

// Control is the client's end of `otelgpu control`. It sends a command to the
// process pid of the agent at socket, or to all of its processes if pid is zero.
func Control(socket, command string, pid int64) ([]Answer, error) {
	conn, err := net.DialTimeout(network, socket, dialTimeout)
	if errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("%w; only the agent's own user and root may control it", err)
	}
	if err != nil {
		return nil, fmt.Errorf("no agent answers: %w; start `otelgpu agent`, or name its socket with --socket", err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(2 * replyTimeout))
	if _, err := fmt.Fprintf(conn, "control=%s\x00pid=%d", command, pid); err != nil {
		return nil, err
	}
	return readAnswers(conn)
}

// readAnswers reads until the agent closes the connection.
func readAnswers(conn net.Conn) (answers []Answer, err error) {
	message := make([]byte, remote.MaxHello)
	for {
		n, err := conn.Read(message)
		if errors.Is(err, io.EOF) {
			return answers, nil
		}
		var answer Answer
		if err == nil {
			err = json.Unmarshal(message[:n], &answer)
		}
		if err != nil {
			return answers, fmt.Errorf("reading the agent's answer: %w", err)
		}
		if answer.PID == 0 && answer.Error != "" {
			return nil, errors.New(answer.Error)
		}
		answers = append(answers, answer)
	}
}

// serveControl is the agent's end of `otelgpu control`.
func (a *Agent) serveControl(conn *net.UnixConn, request remote.Hello) {
	for _, answer := range a.obey(conn, request) {
		message, _ := json.Marshal(answer) // Strings and a number cannot fail.
		_ = conn.SetWriteDeadline(time.Now().Add(sendTimeout))
		if _, err := conn.Write(message); err != nil {
			return
		}
	}
}

func (a *Agent) obey(conn *net.UnixConn, request remote.Hello) []Answer {
	if err := mayControl(conn); err != nil {
		return []Answer{{Error: err.Error()}}
	}
	command := request["control"]
	if !isCommand(command) {
		return []Answer{{Error: fmt.Sprintf("this agent does not know the command %.32q", command)}}
	}
	pid, _ := request.Number("pid")
	return a.ask(pid, command)
}

func isCommand(command string) bool {
	return isProfileCommand(command) || (command != ProfileCommand && slices.Contains(Commands, command))
}

// mayControl returns an error unless the peer is root or the agent's own user. The other users who may connect, to
// be traced, must not switch each other. Nor must the containers under a node's agent, many of which run as root.
func mayControl(conn *net.UnixConn) error {
	peer, err := peerOf(conn)
	if err != nil {
		return err
	}
	if peer.Uid != 0 && int(peer.Uid) != os.Geteuid() {
		return errors.New("only the agent's own user and root may control it")
	}
	if mayBeContained(int(peer.Pid)) {
		return errors.New("a container may not control the agent of its host; run this in the agent's own container")
	}
	return nil
}

// ask gives a command to the process pid, or to all at once.
func (a *Agent) ask(pid int64, command string) []Answer {
	return askEach(a.processes.find(pid), command)
}

// askEach gives a command to some processes at once.
func askEach(processes []*process, command string) []Answer {
	answers := make([]Answer, len(processes))
	var asked sync.WaitGroup
	for i, p := range processes {
		asked.Go(func() {
			state, err := p.command(command, replyTimeout)
			answers[i] = Answer{PID: p.pid, Service: *p.service.Load(), State: state}
			if err != nil {
				answers[i].Error = err.Error()
			}
		})
	}
	asked.Wait()
	return answers
}
