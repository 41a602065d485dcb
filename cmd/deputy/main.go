// Deputy serves a chat assistant that delegates to a planner. Run "deputy --help" for its commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	_ "time/tzdata" // for the timezone key, on a machine without zone files

	"github.com/alecthomas/kong"

	"github.com/deputy/deputy/internal/version"
)

type commands struct {
	Serve     serveCommand     `cmd:"" help:"Serve chat, plans, MCP and the dashboard over HTTP."`
	Chat      chatCommand      `cmd:"" help:"Talk in the terminal."`
	Plan      planCommand      `cmd:"" help:"Make one planner call and print the plan."`
	Run       runCommand       `cmd:"" help:"Plan a goal, carry it out and check it, with live progress."`
	Eval      evalCommand      `cmd:"" help:"Run test cases against the bot, with stubbed tools and a scratch store."`
	Plans     plansCommand     `cmd:"" help:"Read, compare and approve stored plans."`
	MCP       mcpCommand       `cmd:"" name:"mcp" help:"Serve MCP over standard input and output."`
	Dashboard dashboardCommand `cmd:"" help:"Serve only the dashboard, for apps that embed the library."`
	Backup    backupCommand    `cmd:"" help:"Write everything that is stored to a file, also while serving."`
	Restore   restoreCommand   `cmd:"" help:"Add what a backup holds to the store, also while serving."`

	Version kong.VersionFlag `help:"Print the version."`
}

// console is a command's input and output.
type console struct {
	in       io.Reader
	out, err io.Writer
}

// exitError is an outcome with an exit status of its own.
type exitError struct {
	error
	status int
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], console{os.Stdin, os.Stdout, os.Stderr}))
}

func run(ctx context.Context, args []string, term console) int {
	if len(args) == 0 {
		args = []string{"--help"}
	}
	answered := false // by --help or --version
	parser := kong.Must(new(commands),
		kong.Name("deputy"), kong.Description("A chat assistant that hands planning to a sub-agent which sees the conversation."),
		kong.Vars{"version": "deputy " + version.String()}, kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.Writers(term.out, term.err), kong.Exit(func(int) { answered = true }),
		kong.BindTo(ctx, (*context.Context)(nil)), kong.Bind(term))
	command, err := parser.Parse(args)
	switch {
	case answered:
		return 0
	case err != nil:
		err = exitError{fmt.Errorf("%w (see deputy --help)", err), 2}
	default:
		err = command.Run()
	}
	if err == nil {
		return 0
	}
	term.complain(err)
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.status
	}
	return 1
}

func (c console) complain(err error) {
	fmt.Fprintln(c.err, "deputy:", oneLine(err.Error()))
}

func oneLine(text string) string { return strings.Join(strings.Fields(printable(text)), " ") }

// printable keeps a model's or a user's text from giving commands to the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' && r != '\n' && r != '\t' || r >= 0x7f && r < 0xa0 {
			return -1
		}
		return r
	}, text)
}
