package release

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	helpCommand = regexp.MustCompile(`(?m)^  ([a-z-]+) +[A-Z]`)
	// The groups are the shorthand, the name, the value's placeholder and the default.
	helpFlag    = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)( \S+)?  .*?(?:\(default ([^)]*)\))?$`)
	refusedFlag = regexp.MustCompile(`invalid argument "text" for "(?:-\w, )?(--[\w-]+)" flag: (strconv\.\w+|time: invalid duration)?`)
)

func TestCommandsAndFlags(t *testing.T) {
	t.Parallel()
	var commands listing
	listCommand(&project{T: t, dir: t.TempDir()}, "", &commands)
	commands.mustKeep(t, "commands.txt")
}

// listCommand adds what the help says of a command and of those below it.
func listCommand(p *project, path string, commands *listing) {
	name := "idem" + path
	commands.add(name, "command")
	_, help, _ := strings.Cut(p.expect(path+" --help"), "\nUsage:\n")

	var takeValues []string
	for _, match := range helpFlag.FindAllStringSubmatch(help, -1) {
		shorthand, flag, placeholder, preset := match[1], match[2], match[3], match[4]
		commands.add(name+" "+flag, "default "+cmp.Or(preset, "none"))
		if shorthand != "" {
			commands.add(name+" "+flag, "shorthand "+shorthand)
		}
		if placeholder == "" {
			commands.add(name+" "+flag, "takes no value")
		} else {
			takeValues = append(takeValues, flag)
		}
	}
	for flag, kind := range flagTypes(p, path, takeValues) {
		commands.add(name+" "+flag, "takes "+kind)
	}
	for _, match := range helpCommand.FindAllStringSubmatch(help, -1) {
		listCommand(p, path+" "+match[1], commands)
	}
}

// flagTypes finds the types that the help leaves out. It gives every flag a
// text, and each refusal names one flag and the parser of its type.
func flagTypes(p *project, path string, flags []string) map[string]string {
	parsers := map[string]string{"strconv.ParseInt": "an integer", "time: invalid duration": "a duration"}
	kinds := map[string]string{}
	for len(flags) > 0 {
		r := p.run(path + " --help " + strings.Join(flags, "=text ") + "=text")
		if r.status == 0 {
			break
		}
		refused := refusedFlag.FindStringSubmatch(r.stderr)
		if refused == nil {
			p.Fatalf("idem%s refused its flags without naming one: %s", path, r.stderr)
		}
		kinds[refused[1]] = cmp.Or(parsers[refused[2]], "a value of another type")
		flags = slices.DeleteFunc(flags, func(flag string) bool { return flag == refused[1] })
	}
	for _, flag := range flags {
		kinds[flag] = "text"
	}
	return kinds
}
