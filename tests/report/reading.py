"""A run's page and workbook, as a person sees and edits them."""

import io
from dataclasses import dataclass, field
from html.parser import HTMLParser
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import openpyxl

from tests.conftest import Project, Run

PEOPLE = """
    source: {file: people.csv}
    validate:
      rules: {id: required|integer, name: required, email: required|email}
    load: {database: out.db, table: people, key: [id]}
"""
PEOPLE_CSV = "id,name,email,salary\n1,Ana,ana@example.com,91001\n2,Ben,ben at example,91002\n3,,cy@example,91003\n"
HOSTILE = [
    "<script>document.title='run'</script>",
    '"><img src=x onerror=alert(1)>',
    "{{ 6 * 7 }}{% raw %}",
    "=HYPERLINK(A1)",
    "one\nBcc: x@example.com",
]


def people(project: Project, rows: str = PEOPLE_CSV, more_config: str = "") -> None:
    project.config(f"{PEOPLE}    {more_config}\n")
    project.write("people.csv", rows)


def hostile_csv() -> str:
    quoted = (text.replace('"', '""') for text in HOSTILE)
    return "id,name,email\n1,Ana,ana@example.com\n" + "".join(f'{n},Bo,"{text}"\n' for n, text in enumerate(quoted, 2))


@dataclass
class Element:
    tag: str
    attributes: dict[str, str | None]
    parts: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.parts).strip()


class Html(HTMLParser):
    def __init__(self, source: str) -> None:
        super().__init__()
        self.elements: list[Element] = []
        self._open: list[Element] = []
        self.feed(source)

    def texts(self, tag: str, css_class: str | None = None) -> list[str]:
        found = (element for element in self.elements if element.tag == tag)
        return [element.text for element in found if css_class in (None, element.attributes.get("class"))]

    @property
    def text(self) -> str:
        return " ".join(self.texts("body")[0].split())

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.elements.append(Element(tag, dict(attrs)))
        self._open.append(self.elements[-1])

    def handle_endtag(self, tag: str) -> None:
        while self._open.pop().tag != tag:
            pass

    def handle_data(self, data: str) -> None:
        for element in self._open:
            element.parts.append(data)


def page_of(run: Run) -> Html:
    return Html(Path(run.summary["report"]).read_text(encoding="utf-8"))


def workbook_path(run: Run) -> Path:
    return Path(run.summary["report"]).with_name("rejected.xlsx")


def unzipped(content: bytes) -> str:
    with ZipFile(io.BytesIO(content)) as archive:
        return "".join(archive.read(name).decode() for name in archive.namelist())


class Workbook:
    """Rows count from 0, below the headings."""

    def __init__(self, source: Run | bytes) -> None:
        content = source if isinstance(source, bytes) else workbook_path(source).read_bytes()
        self.book = openpyxl.load_workbook(io.BytesIO(content))
        self.sheet = self.book.worksheets[0]

    @property
    def headings(self) -> list[Any]:
        return [cell.value for cell in self.sheet[1]]

    def cell(self, row: int, heading: str) -> Any:
        return self.sheet.cell(row + 2, self.headings.index(heading) + 1)

    def column(self, heading: str) -> list[Any]:
        return [self.cell(row, heading).value for row in range(self.sheet.max_row - 1)]

    def marked(self, row: int) -> list[str]:
        return [heading for heading in self.headings if self.cell(row, heading).fill.fill_type]

    def edit(self, row: int, **values: Any) -> "Workbook":
        for heading, value in values.items():
            self.cell(row, heading).value = value
        return self

    def send_back(self, project: Project) -> Run:
        self.book.save(project.folder / "rejected.xlsx")
        return project.run("--file", "rejected.xlsx")
