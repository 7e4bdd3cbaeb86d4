"""Receive a request's body within a timeout and a memory budget, before the app sees it."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.exceptions import HTTPException
from starlette.types import Message, Receive

IDLE_TIMEOUT_SECONDS = 10
TOTAL_TIMEOUT_SECONDS = 60


class BodyBudget:
    """The memory that the bodies of all requests of one type may occupy.

    Only received bytes count, so a client that declares a large body and stalls occupies nothing.

    Args:
        max_bytes: The maximum total size of the buffered bodies.
    """

    def __init__(self, max_bytes: int) -> None:
        self.free_bytes = max_bytes

    @contextmanager
    def open_body(self, receive: Receive) -> Iterator["BufferedBody"]:
        """Yield an empty body that reads from `receive`, and release its bytes on exit."""
        body = BufferedBody(receive, self)
        try:
            yield body
        finally:
            self.free_bytes += body.byte_count


class BufferedBody:
    """The ASGI messages of one request's body.

    Args:
        receive: The server's ASGI `receive` callable.
        budget: The budget from which the received bytes are deducted.
    """

    def __init__(self, receive: Receive, budget: BodyBudget) -> None:
        self._receive = receive
        self._budget = budget
        self._messages: deque[Message] = deque()
        self.byte_count = 0

    async def read_all(self) -> None:
        """Buffer the messages up to the end of the body, or the client's disconnection.

        Raises:
            HTTPException: 408 after either timeout, or 429 if the budget is exhausted.
        """
        clock = asyncio.get_running_loop().time
        deadline = clock() + TOTAL_TIMEOUT_SECONDS
        while not self._messages or self._messages[-1].get("more_body"):
            try:
                async with asyncio.timeout_at(min(clock() + IDLE_TIMEOUT_SECONDS, deadline)):
                    message = await self._receive()
            except TimeoutError as error:
                detail = (
                    f"The body stalled for {IDLE_TIMEOUT_SECONDS} s, or took over "
                    f"{TOTAL_TIMEOUT_SECONDS} s. Send it again."
                )
                raise HTTPException(408, detail, {"Connection": "close"}) from error
            size = len(message.get("body", b""))
            if size > self._budget.free_bytes:
                raise HTTPException(429, "Too many large bodies are in memory. Try again shortly.")
            self._budget.free_bytes -= size
            self.byte_count += size
            self._messages.append(message)

    async def replay(self) -> Message:
        """Act as the app's `receive`: return the buffered messages, and then the client's."""
        return self._messages.popleft() if self._messages else await self._receive()
