"""A FastMCP server whose tools have the schemas and results that Pydantic and the SDK really produce."""

import datetime
import decimal
import enum
import uuid
from typing import Annotated, Literal

from fastmcp import Context, FastMCP
from fastmcp.utilities.types import Audio, File, Image
from pydantic import BaseModel, Field

server = FastMCP("varied")
tool = server.tool(annotations={"readOnlyHint": True, "openWorldHint": False})


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Folder(BaseModel):
    name: str
    folders: list["Folder"] = []


class Circle(BaseModel):
    kind: Literal["circle"]
    radius: Annotated[float, Field(gt=0, lt=1)]


class Box(BaseModel):
    kind: Literal["box"]
    sides: tuple[int, int]


@tool
def rename(folder: Folder, code: Annotated[str, Field(pattern=r"^(?P<area>[A-Z]{2})-\d{3}$")]) -> Folder:
    """Rename a folder."""
    return folder.model_copy(update={"name": code})


@tool
def paint(shape: Annotated[Circle | Box, Field(discriminator="kind")], colour: Colour | None = None) -> Circle | Box:
    """Paint a shape."""
    return shape


@tool
def bill(day: datetime.date, customer: uuid.UUID, amount: decimal.Decimal, tags: set[str], counts: dict[str, int]) -> list[str]:
    """Write a bill."""
    return [str(day), str(customer), str(amount), *sorted(tags), *counts]


@tool
async def media(context: Context):
    """Return every kind of content."""
    await context.report_progress(1, 2, "half")
    return ["text", Image(data=b"png", format="png"), Audio(data=b"wav", format="wav"), File(data=b"pdf", format="pdf")]


@tool
def nothing() -> None:
    """Do nothing."""


@server.resource("notes://logo", mime_type="image/png")
def logo() -> bytes:
    return b"png"


@server.resource("notes://{name}/text")
def note(name: str) -> str:
    return name


@server.prompt
def greet(name: str = "you") -> str:
    """Greet someone."""
    return f"Greet {name}."


if __name__ == "__main__":
    server.run(show_banner=False)
