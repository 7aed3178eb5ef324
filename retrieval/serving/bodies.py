"""Receives a request's body before anything is spent on it. It need not announce its length, and may never end."""

import asyncio

from starlette.types import Message, Receive

from retrieval.serving import limits


class Refused(Exception):
    """Its arguments are the status and the message."""


class Bodies:
    def __init__(self) -> None:
        self._arriving = 0  # bytes of large bodies; small ones are bounded by the number of connections

    async def whole(self, receive: Receive, most: int) -> Receive:
        """Wait for all of the body, and return a `receive` that gives it at once."""
        parts, size, counted, more = [], 0, 0, True
        try:
            async with asyncio.timeout(limits.UPLOAD_SECONDS):
                while more:
                    if (message := await receive())["type"] == "http.disconnect":
                        raise Refused(400, "The connection closed before the body's end.")
                    parts.append(message.get("body", b""))
                    size, more = size + len(parts[-1]), message.get("more_body", False)
                    if size > most:
                        raise Refused(413, too_large(most))
                    if size > limits.BODY_BYTES:
                        self._arriving, counted = self._arriving + size - counted, size
                        if self._arriving > limits.ARRIVING_BYTES:
                            raise Refused(503, limits.BUSY)
        except TimeoutError:
            raise Refused(408, f"The body did not arrive within {limits.UPLOAD_SECONDS} seconds.") from None
        finally:
            self._arriving -= counted
        waiting: list[Message] = [{"type": "http.request", "body": b"".join(parts)}]

        async def received() -> Message:
            return waiting.pop() if waiting else await receive()

        return received


def too_large(most: int) -> str:
    return f"The body is larger than {most:,} bytes; send less."
