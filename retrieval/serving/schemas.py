"""The API's requests and answers."""

from typing import Annotated

from pydantic import BaseModel, Field

from retrieval.search.ranking import MOST_HITS, Hit
from retrieval.serving import limits

Name = Annotated[str, Field(max_length=limits.NAME)]
Language = Annotated[str, Field(max_length=35)]


class Search(BaseModel):
    q: str = Field("", max_length=limits.QUERY, description="What to look for, in any language.")
    like: Name = Field("", description="The id of a picture to search by, alone or with `q`.")
    k: int = Field(10, ge=1, le=limits.HITS, description="How many hits.")
    offset: int = Field(0, ge=0, lt=MOST_HITS, description="How many to pass over.")
    where: list[Name] = Field([], max_length=limits.FILTERS, description="`colour=red`, or a bound: `price<=20`.")
    counts: list[Name] = Field([], max_length=limits.FILTERS, description="Fields whose values to count.")
    collapse: bool = Field(False, description="Show only the first of identical files.")
    user: Name = Field("", description="An opaque id from the site; it is stored hashed.")
    language: Language = Field("", description="The query's language, recorded for training.")


class Count(BaseModel):
    value: str
    count: int


class Answer(BaseModel):
    search_id: str | None = Field(description="For /clicks; null if the search was not recorded.")
    generation: int
    hits: list[Hit]
    more: bool = Field(description="Whether a next page may have hits.")
    weak: bool = Field(description="Nothing matches well; the hits are only the nearest.")
    confidence: float | None = Field(description="The chance that the first hits answer a text; null for a picture.")
    truncated: bool = Field(description="The model read only the start of the text.")
    counts: dict[str, list[Count]]


class Click(BaseModel):
    search_id: Name
    id: Name


class Item(BaseModel):
    title: str = Field("", max_length=limits.QUERY)
    text: str = Field("", max_length=10 * limits.QUERY)
    id: Name = Field("", description="A picture of the index, to suggest for as well.")
    language: Language | None = Field(None, description="Detected unless given.")
    k: int = Field(10, ge=1, le=100)
    threshold: float | None = Field(None, ge=0, le=1, description="The model's own for the language unless given.")


class FieldInfo(BaseModel):
    name: str
    values: int
    extent: tuple[str, str] | None = Field(description="The lowest and highest, for numbers and dates.")


class About(BaseModel):
    generation: int
    pictures: int
    fields: list[FieldInfo]
    examples: list[Hit] = Field(description="Some pictures to start from.")
    keyword_languages: list[str]
    upload_bytes: int


class Refusal(BaseModel):
    detail: str
