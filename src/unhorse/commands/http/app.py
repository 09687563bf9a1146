"""The routes of `unhorse serve`, with their limits."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from unhorse.commands.http.messages import Decision, Health, Problem, Question, RefusalError, Score
from unhorse.commands.http.worker import Worker
from unhorse.settings.serving import ServeOptions
from unhorse.stats.tasks.multi_label import MultiLabel
from unhorse.stats.tasks.task import task_of
from unhorse.text.texts import Pair

_SECONDS_FOR_BODY = 10
_REFUSALS = {
    400: "The body is not JSON",
    408: "The body came too slowly",
    413: "The body is too large, or has too many texts",
    422: "The body has another shape, or does not suit the model",
    500: "The model failed",
    503: "The queue is full",
}


@dataclass
class Service:
    """Answers for one model, and counts its answers."""

    model: Any
    options: ServeOptions
    worker: Worker
    requests: int = 0
    texts: int = 0
    refused: Counter[int] = field(default_factory=Counter)
    _waiting: int = 0

    def app(self) -> FastAPI:
        app = FastAPI(title="unhorse", summary="Scores texts with one model.", redoc_url=None)
        schema = Question.model_json_schema(ref_template="#/components/schemas/{model}")
        parts = schema.pop("$defs")
        body = {"schema": schema, "example": {"inputs": ["Are we still on for lunch?"], "flag": True}}
        app.add_api_route(
            "/predict",
            self.predict,
            methods=["POST"],
            response_model=list[list[Score]] | list[Decision],
            responses={status: {"model": Problem, "description": why} for status, why in _REFUSALS.items()},
            openapi_extra={"requestBody": {"required": True, "content": {"application/json": body}}},
        )
        app.add_api_route("/health", self.health)
        app.openapi()["components"]["schemas"].update(parts)
        return app

    async def health(self) -> Health:
        """Say that the server is up, and how its model decides."""
        model, task = self.model, task_of(self.model)
        several = task.thresholds_for(len(model.classes)) if isinstance(task, MultiLabel) else None
        return Health(
            status="ok",
            task=task.name,
            classes=list(model.classes),
            target=getattr(model, "target", None),
            threshold=getattr(model, "threshold", None),
            thresholds=None if several is None else several.tolist(),
            shielded=hasattr(model, "explain"),
            max_bytes=self.options.max_bytes,
            max_texts=self.options.max_texts,
        )

    async def predict(self, request: Request) -> Response:
        """Give each text a score for every class. The decision comes first, and then the higher scores."""
        try:
            return Response(await self._answer(request), media_type="application/json")
        except RefusalError as refusal:
            self.refused[refusal.status] += 1
            headers = {503: {"Retry-After": "1"}, 408: {"Connection": "close"}}.get(refusal.status)
            return JSONResponse({"error": refusal.sentence}, refusal.status, headers)

    async def _answer(self, request: Request) -> bytes:
        body = await self._body(request)
        if self._waiting >= self.options.max_queue:
            raise RefusalError(503, "The queue is full. Try again in a second.")
        question = Question.read(body)
        self._check(question, texts := question.texts())
        self._waiting += 1
        try:
            answer = await asyncio.wrap_future(self.worker.submit(question, texts))
        finally:
            self._waiting -= 1
        self.requests, self.texts = self.requests + 1, self.texts + len(texts)
        return answer

    async def _body(self, request: Request) -> bytes:
        most, body = self.options.max_bytes, bytearray()
        too_large = f"The body may have at most {most:,} bytes. Send fewer or shorter texts."
        if int(request.headers.get("content-length", 0)) > most:
            raise RefusalError(413, too_large)
        try:
            async with asyncio.timeout(_SECONDS_FOR_BODY):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > most:
                        raise RefusalError(413, too_large)
        except (TimeoutError, ClientDisconnect):
            raise RefusalError(408, f"The body must arrive within {_SECONDS_FOR_BODY} seconds.") from None
        return bytes(body)

    def _check(self, question: Question, texts: list[str]) -> None:
        if len(texts) > self.options.max_texts:
            raise RefusalError(413, f"A request may have at most {self.options.max_texts:,} texts.")
        if question.explain and not hasattr(self.model, "explain"):
            raise RefusalError(422, '"explain" is for a shield, and this model has none.')
        columns, are_pairs = self.model.text_columns, {isinstance(text, Pair) for text in texts}
        if len(columns) == 2 and False in are_pairs:
            raise RefusalError(422, 'The model reads sentence pairs: {"text": ..., "text_pair": ...}.')
        if True in are_pairs and (len(columns) == 1 or not getattr(self.model, "pairs", True)):
            raise RefusalError(422, "The model reads single texts, and no sentence pairs.")
