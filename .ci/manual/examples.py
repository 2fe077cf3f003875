"""examples.py PAGE WORK: runs a page's fenced blocks in order, in one bash, in WORK/folder.

A `yaml` block whose first line is `# NAME.yaml` is saved as that file. In a `console` block, a line that starts with
`$ ` is a command, which a trailing backslash continues. The lines under it must be its output, stdout and stderr
together. `...` stands for any text in a line, or alone on a line for any lines. Other blocks are not run.

A command that ends in `&` must start to listen, and stay up until the page kills something. Its output is not compared.
The sandbox that .ci/manual.sh puts around this ends whatever is left running.
"""

import re
import select
import shlex
import subprocess
import sys
import textwrap
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from page import Block, read_page

PATIENCE_SECONDS = 120


@dataclass
class Command:
    number: int
    text: str
    wanted: list[str]

    @property
    def is_background(self) -> bool:
        return self.text.endswith("&")


class Failure(Exception):
    """A mistake after which the rest of the page cannot be run. It starts with the line's number."""


class Shell:
    def __init__(self, work: Path) -> None:
        self.work = work
        self.folder = work / "folder"
        self.bash = subprocess.Popen(["bash"], cwd=self.folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.servers: dict[str, Command] = {}

    def run(self, command: Command) -> None:
        assert self.bash.stdin and self.bash.stdout
        listening_before = listening_sockets()
        # The previous command's status is put back, for a page that shows `echo $?`.
        script = f"(exit ${{manual_status:-0}}); eval {shlex.quote(command.text)}"
        output = shlex.quote(str(self.output_file(command)))
        print(f"{script} </dev/null >{output} 2>&1; manual_status=$?; echo $!", file=self.bash.stdin, flush=True)
        if not select.select([self.bash.stdout], [], [], PATIENCE_SECONDS)[0]:
            raise Failure(self.describe(command, "did not end"))
        if not (last_pid := self.bash.stdout.readline()):
            raise Failure(self.describe(command, "ended the shell"))
        if command.is_background:
            self.servers[last_pid.strip()] = command
            self.await_listening(command, listening_before)
        elif re.search(r"\bkill\b", command.text):
            self.servers.clear()
        self.check_servers()

    def await_listening(self, command: Command, before: set[str]) -> None:
        """A gate opens several ports, so this waits until two looks find the same ones."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        previous: set[str] = set()
        while not (opened := listening_sockets() - before) or opened != previous:
            self.check_servers()
            if time.monotonic() > deadline:
                raise Failure(self.describe(command, "did not start to listen"))
            previous = opened
            time.sleep(0.2)

    def check_servers(self) -> None:
        for pid, command in self.servers.items():
            if not Path("/proc", pid, "exe").exists():
                raise Failure(self.describe(command, "has ended, but should run in the background"))

    def output_file(self, command: Command) -> Path:
        return self.work / f"output-{command.number}"

    def output(self, command: Command) -> str:
        return tidy(self.output_file(command).read_text(errors="replace").splitlines())

    def describe(self, command: Command, problem: str) -> str:
        wanted = "" if command.is_background else f"wanted:\n{indent(tidy(command.wanted))}"
        got = f"got:\n{indent(self.output(command))}"
        return f"{command.number}: this command {problem}\n{indent(f'$ {command.text}')}\n{wanted}{got}"


def listening_sockets() -> set[str]:
    return set(re.findall(r"ino:\d+", subprocess.check_output(["ss", "-Hltne"], text=True)))


def tidy(lines: list[str]) -> str:
    """A page cannot show white space at the end of a line or of the output."""
    text = "\n".join(line.rstrip() for line in lines).rstrip()
    return text and text + "\n"


def indent(text: str) -> str:
    return textwrap.indent(text or "(nothing)\n", "    ")


def matches(wanted: list[str], got: str) -> bool:
    def pattern(line: str) -> str:
        return r"(?:.*\n)*" if line.strip() == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"

    return re.fullmatch("".join(map(pattern, tidy(wanted).splitlines())), got) is not None


def commands_of(block: Block) -> list[Command]:
    commands: list[Command] = []
    for number, text in block.lines:
        if commands and commands[-1].text.endswith("\\"):
            commands[-1].text += "\n" + text.rstrip()
        elif text.startswith("$ "):
            commands.append(Command(number, text[2:].rstrip(), []))
        elif commands:
            commands[-1].wanted.append(text)
        else:
            raise Failure(f"{number}: a console block must start with a command")
    return commands


def mistakes_in(path: Path, shell: Shell) -> Iterator[str]:
    prose, blocks = read_page(path)
    headings = [number for number, text in prose if text.startswith("## ")]
    examples = [block for block in blocks if block.language == "console"]
    commands = [command for block in examples for command in commands_of(block)]
    if not examples or (len(headings) > 1 and examples[0].number > headings[1]):
        yield "1: the page has no console block before its second `##` heading"
    elif not any(re.search(r"\w", "".join(it.wanted)) for it in commands if not it.is_background):
        yield f"{examples[0].number}: the page shows no output to compare, so it would pass whatever happened"

    for block in blocks:
        content = "".join(text + "\n" for _, text in block.lines)
        if block.language == "yaml" and (name := re.match(r"# ([\w.-]+\.yaml) *\n", content)):
            (shell.folder / name[1]).write_text(content)
        elif block.language == "console":
            for command in commands_of(block):
                shell.run(command)
                if not command.is_background and not matches(command.wanted, shell.output(command)):
                    yield shell.describe(command, "printed something else")


def main(page: Path, work: Path) -> int:
    status = 0
    try:
        for mistake in mistakes_in(page, Shell(work)):
            print(f"{page}:{mistake}", file=sys.stderr)
            status = 1
    except Failure as failure:
        sys.exit(f"{page}:{failure}")
    return status


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
