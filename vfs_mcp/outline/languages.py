"""Which language a file's name says, which grammar and queries read it, and how it writes comments."""

from typing import NamedTuple


class Language(NamedTuple):
    endings: str
    grammar: str = ""  # the function that gives it
    queries: str = ""  # files in queries/
    comment_marks: tuple[bytes, ...] = (b"//",)


HEADER = "C or C++"  # a .h file may be either
C_FAMILY = ("C", "C++", HEADER)
NOT_CODE = ("Markdown", "reStructuredText", "JSON", "YAML", "TOML")
_TYPESCRIPT = "ecmascript typescript variables"
LANGUAGES = {
    "Python": Language("py pyi pyw", "tree_sitter_python:language", "python", (b"#",)),
    "JavaScript": Language("js jsx mjs cjs", "tree_sitter_javascript:language", "ecmascript javascript variables"),
    "TypeScript": Language("ts mts cts", "tree_sitter_typescript:language_typescript", _TYPESCRIPT),
    "TSX": Language("tsx", "tree_sitter_typescript:language_tsx", _TYPESCRIPT),
    "Go": Language("go", "tree_sitter_go:language", "go"),
    "Rust": Language("rs", "tree_sitter_rust:language", "rust"),
    "Java": Language("java", "tree_sitter_java:language", "java"),
    "C": Language("c", "tree_sitter_c:language"),
    "C++": Language("cc cpp cxx c++ hh hpp hxx h++ inl ipp tpp", "tree_sitter_cpp:language"),
    HEADER: Language("h"),
    "C#": Language("cs", "tree_sitter_c_sharp:language", "c_sharp"),
    "Ruby": Language("rb rake gemspec ru", "tree_sitter_ruby:language", "ruby", (b"#",)),
    "PHP": Language("php phtml", "tree_sitter_php:language_php", "php", (b"//", b"#")),
    "Markdown": Language("md markdown mdx", comment_marks=()),
    "reStructuredText": Language("rst", comment_marks=()),
    "JSON": Language("json jsonc", "tree_sitter_json:language", "json"),
    "YAML": Language("yaml yml", comment_marks=(b"#",)),
    "TOML": Language("toml", "tree_sitter_toml:language", "toml", (b"#",)),
}
_BY_ENDING = {ending: name for name, language in LANGUAGES.items() for ending in language.endings.split()}
_BY_NAME = {"rakefile": "Ruby", "gemfile": "Ruby", "pipfile": "TOML"}
_BY_INTERPRETER = {b"python": "Python", b"node": "JavaScript", b"ruby": "Ruby", b"php": "PHP"}


def language_of(path: str, text: bytes = b"") -> str | None:
    """None if the file has no outline. A script whose name has no ending is known by its `#!` line."""
    name = path.rpartition("/")[2].lower()
    if "." in name:
        return _BY_ENDING.get(name.rpartition(".")[2])
    if text.startswith(b"#!"):
        for word in text[:200].partition(b"\n")[0].split():
            if language := _BY_INTERPRETER.get(word.rpartition(b"/")[2].rstrip(b"0123456789.")):
                return language
    return _BY_NAME.get(name)


def is_code(path: str, text: bytes = b"") -> bool:
    return language_of(path, text) not in (None, *NOT_CODE)


def comment_start(language: str | None, lines: list[bytes], first: int) -> int:
    """The line in which the comment above line `first` begins, or `first` itself if there is none."""
    marks = LANGUAGES[language].comment_marks if language else ()
    while first > 1 and marks:
        above = first - 1
        line = lines[above - 1].strip()
        if b"//" in marks and line.endswith(b"*/"):
            while above > 1 and b"/*" not in lines[above - 1]:
                above -= 1
            if not lines[above - 1].lstrip().startswith(b"/*"):
                break
        elif not line.startswith(marks) or line.startswith((b"#!", b"//!")):  # Those two speak of the whole file.
            break
        first = above
    return first
