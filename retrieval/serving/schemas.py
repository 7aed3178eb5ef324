"""The API's requests and answers."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from retrieval.events.event import Action
from retrieval.search.requests import MOST_HITS, Count, ExplainedHit, Hit, Understood
from retrieval.serving import limits

Name = Annotated[str, Field(max_length=limits.NAME)]
Language = Annotated[str, Field(max_length=35)]
Version = Annotated[
    str, Field(description="Changes with any rebuild, write or rule. Pages of one version fit together.")
]
FieldKind = Literal["choice", "price", "number", "date", "text"]


class Search(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt filter must not pass for none

    q: str = Field("", max_length=limits.QUERY, description="What to look for, in any language; empty to browse.")
    like: Name = Field("", description="The id of a picture or an item to search by, alone or with `q`.")
    k: int = Field(10, ge=1, le=limits.HITS, description="How many hits.")
    offset: int = Field(0, ge=0, lt=MOST_HITS, description="How many to pass over.")
    where: list[Name] = Field([], max_length=limits.FILTERS, description="`colour=red`, `colour!=red`, `price<=20`.")
    counts: list[Name] = Field([], max_length=limits.FILTERS, description="Fields whose values to count.")
    sort: Name = Field("", description="A field to order the matches by; `-price` for the highest first.")
    matches: bool = Field(False, description="Only hits that answer the query.")
    collapse: bool = Field(False, description="Show only the first of several copies of a picture.")
    explain: bool = Field(False, description="Give each hit the parts of its score.")
    literal: bool = Field(False, description="Take the text as typed, with nothing corrected or made a filter.")
    user: Name = Field("", description="An opaque id from the site; it is stored hashed.")
    language: Language = Field("", description="The query's language, recorded for training.")


class Completion(BaseModel):
    model_config = ConfigDict(extra="forbid")

    q: str = Field("", max_length=limits.QUERY, description="What has been typed so far.")
    k: int = Field(8, ge=1, le=20)


class Completions(BaseModel):
    suggestions: list[str]


class Lookup(BaseModel):
    model_config = ConfigDict(extra="forbid")

    field: Name
    containing: Name = Field("", description="Part of a value, in any case and with or without accents.")
    q: str = Field("", max_length=limits.QUERY, description="With the rest, the search whose matches are counted.")
    like: Name = ""
    where: list[Name] = Field([], max_length=limits.FILTERS)
    literal: bool = False


class Values(BaseModel):
    values: list[Count]


class Answer(BaseModel):
    search_id: str | None = Field(description="For /clicks; null if the search was not recorded.")
    generation: int
    version: Version
    hits: list[ExplainedHit | Hit]
    total: int = Field(description="The number of matches.")
    understood: Understood
    more: bool = Field(description="Whether a next page may have hits.")
    weak: bool = Field(description="Nothing matches well; the hits are only the nearest.")
    confidence: float | None = Field(description="The chance that the first hits answer a text; null for a picture.")
    truncated: bool = Field(description="The model read only the start of the text.")
    counts: dict[str, list[Count]]


class Click(BaseModel):
    search_id: Name
    id: Name | None = Field(None, description="The hit's picture,")
    item: Name | None = Field(None, description="or its item.")
    action: Action = "click"
    value: float | None = Field(None, ge=0, le=1e12, description="What a purchase was worth.")
    position: int | None = Field(None, ge=0, le=2 * MOST_HITS, description="From 1; tells apart hits with one picture.")


class Rows(BaseModel):
    rows: list[dict[str, Any]] = Field(description="One for each variant, with a catalogue's columns.")


class Write(BaseModel):
    model_config = ConfigDict(extra="forbid")

    action: Literal["put", "patch", "delete"]
    item: Name
    rows: list[dict[str, Any]] | None = None
    cells: dict[str, Any] | None = None
    variant: Name | None = None


class Batch(BaseModel):
    writes: list[Write] = Field(min_length=1, max_length=limits.WRITES)


class Item(BaseModel):
    title: str = Field("", max_length=limits.QUERY)
    text: str = Field("", max_length=10 * limits.QUERY)
    id: Name = Field("", description="A picture of the index, to suggest for as well.")
    language: Language | None = Field(None, description="Detected unless given.")
    k: int = Field(10, ge=1, le=100)
    threshold: float | None = Field(None, ge=0, le=1, description="The model's own for the language unless given.")


class FieldInfo(BaseModel):
    name: str
    kind: FieldKind = Field(description="Sizes are a choice, even if they are numbers; `text` is nothing to filter on.")
    values: int
    extent: tuple[str, str] | None = Field(description="The lowest and highest, for numbers and dates.")


class About(BaseModel):
    generation: int
    version: Version
    items: int
    pictures: int
    fields: list[FieldInfo]
    examples: list[Hit] = Field(description="Some pictures to start from.")
    languages: list[str] = Field(description="Of the catalogue, commonest first.")
    keyword_languages: list[str]
    upload_bytes: int


class Refusal(BaseModel):
    detail: str
