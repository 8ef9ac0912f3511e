"""The words that a command's shell code comes to, where they can be known before it runs."""

import re
from collections.abc import Iterator, Mapping, Sequence

from jobledger.adapters.formats.pipelines.shell_line import code_among

_TOKEN = re.compile(r"(?s)\\.|\$\{(\w+)\}|\$([A-Za-z_]\w*)|\$\?|<<|.")
#: Of a word's unquoted characters: a glob, a home directory, or bash's braces.
_PATTERN = re.compile(r"[*?]|\[.*\]|(^|=)~|\{.*(,|\.\.).*\}")
#: After these, a name may not mean what it does in the step's directory and with its variables.
_MOVES = {"cd", "pushd", "popd", "eval"}
_BEFORE_A_PROGRAM = {"if", "then", "elif", "else", "while", "until", "do", "!", "{", "exec", "env"}


class UnknowableError(Exception):
    """Only running the code would tell which files it names."""


class Expansion:
    def __init__(self, command: Sequence[str], variables: Mapping[str, str]) -> None:
        self._variables = variables
        self.words: list[str] = []
        self.programs: list[str] = []
        #: The names of the variables that the code uses.
        self.used: set[str] = set()
        self._add(list(command))
        maybe_set = {word.partition("=")[0].removesuffix("+") for word in self.words}
        if self.used & maybe_set or any(word.startswith("PATH=") for word in self.words):
            raise UnknowableError

    def _add(self, command: list[str]) -> None:
        self.words += command
        program = (w for w in command if w not in _BEFORE_A_PROGRAM and "=" not in w)
        self.programs.append(next(program, ""))
        is_env = any(word.rpartition("/")[2] == "env" for word in command)
        if is_env and any(word.startswith(("-C", "--chdir")) for word in command):
            raise UnknowableError
        if (place := code_among(command)) is not None:
            for inner in self._commands(command[place]):
                if _MOVES.intersection(inner):
                    raise UnknowableError
                self._add(inner)

    def _commands(self, code: str) -> Iterator[list[str]]:
        words: list[str] = []
        word = bare = ""
        for character, is_quoted in self._characters(code + "\n"):
            if is_quoted or character not in " \t\n;&|()<>":
                word, bare = word + character, bare + ("_" if is_quoted else character)
                continue
            if _PATTERN.search(bare):
                raise UnknowableError
            words += [word] if word else []
            word = bare = ""
            if words and character not in " \t<>":
                yield words
                words = []

    def _characters(self, code: str) -> Iterator[tuple[str, bool]]:
        """With variables replaced and quotes removed. Each comes with whether it was quoted."""
        quote, at, starts_word = "", 0, True
        while found := _TOKEN.match(code, at):
            token, at = found[0], found.end()
            if quote == "'":
                token, at = token[0], found.start() + 1
            if token == quote or (not quote and token in ("'", '"')):
                quote = "" if quote else token
            elif quote == "'":
                yield token, True
            elif name := found[1] or found[2]:
                value = self._value(name)
                yield from ((c, bool(quote) or c in ";&|()<>") for c in value)
            elif token in ("$", "`") or (token == "<<" and not quote):
                raise UnknowableError
            elif token == "#" and starts_word and not quote:
                at = code.index("\n", at)
            elif token[0] == "\\":
                is_kept = quote and token[1:] not in '$`"\\\n'
                yield (token if is_kept else token[1:].strip("\n")), True
            else:
                yield token, bool(quote) or token == "$?"
            starts_word = token in " \t\n;&|()"
        if quote:
            raise UnknowableError

    def _value(self, name: str) -> str:
        if name not in self._variables:
            raise UnknowableError
        self.used.add(name)
        return self._variables[name]
