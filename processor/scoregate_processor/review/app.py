"""The routes of the review page."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl

from aiohttp import web
from aiohttp.typedefs import Handler

from scoregate_processor.audit.database import Database
from scoregate_processor.audit.database_reader import DatabaseReader
from scoregate_processor.audit.event_fetcher import MissingEventError, load_event
from scoregate_processor.audit.explain import list_check_rows, list_fields
from scoregate_processor.audit.history import fetch_history
from scoregate_processor.audit.label_store import Origin, StoredLabel, fetch_labels, store_labels
from scoregate_processor.audit.labelling import unlabel_decision
from scoregate_processor.audit.lookup import find_by_ids, select_live
from scoregate_processor.audit.reader import FoundDecision
from scoregate_processor.kafka.config import Cluster
from scoregate_processor.review.access import AccessPolicy
from scoregate_processor.review.exchange_layout import arrange_exchange
from scoregate_processor.review.pages import build_redirect, render_page
from scoregate_processor.review.queues import find_next_decision
from scoregate_processor.review.sample_rates import fetch_sample_rates
from scoregate_processor.review.selection import Selection
from scoregate_processor.review.windows import SearchResult, search_window
from scoregate_processor.storage.records import parse_stored_decision
from scoregate_schemas import Decision, read_event
from scoregate_schemas.codec import replace_lone_surrogates
from scoregate_schemas.errors import InputError, ScoregateError

type _LabelledDecision = tuple[Decision, StoredLabel | None]

_LIST_ROW_COUNT = 50
_KAFKA_TIMEOUT_SECONDS = 5
_MAX_FORM_BYTES = 2**16


@dataclass(frozen=True)
class ReviewApp:
    database: Database
    cluster: Cluster
    access: AccessPolicy

    def create_application(self) -> web.Application:
        app = web.Application(middlewares=[self._guard_request], client_max_size=_MAX_FORM_BYTES)
        app.router.add_get("/", self._show_list)
        app.router.add_get("/next", self._show_next)
        app.router.add_get("/decision", self._show_decision)
        app.router.add_post("/decision", self._store_label)
        return app

    @web.middleware
    async def _guard_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if refusal := self.access.find_refusal(request):
            return web.Response(status=403, text=f"{refusal}\n")
        if not self.access.is_authenticated(request):
            return await self._sign_in(request)
        try:
            return await handler(request)
        except web.HTTPNotFound:
            return render_page("message.html", 404, title="Not found", message="No such page")
        except ScoregateError as error:
            return await self._render_error(request, error)

    async def _sign_in(self, request: web.Request) -> web.Response:
        """The form posts to the URL that was requested, so a link still leads to its page."""
        form, response = (
            await _read_form(request),
            build_redirect("/" + request.raw_path.lstrip("/\\")),
        )
        if self.access.start_session(request, form.get("token", "").strip(), response):
            return response
        return render_page("sign_in.html", 401, submitted_fields=[*form])

    async def _render_error(self, request: web.Request, error: ScoregateError) -> web.Response:
        context: dict[str, Any] = {}
        with suppress(ScoregateError):
            context["selection"] = Selection.from_query(request.query)
            context["previous"] = await self._find_previous(request)
        is_invalid = isinstance(error, InputError)
        title = "Invalid request" if is_invalid else "Unavailable; reload to retry"
        if request.method == "POST":
            title = "The label was not stored" + ("" if is_invalid else "; reload to retry")
        status = 400 if is_invalid else 503
        return render_page("message.html", status, title=title, message=str(error), **context)

    async def _show_list(self, request: web.Request) -> web.Response:
        return await asyncio.to_thread(self._render_list, Selection.from_query(request.query))

    async def _show_next(self, request: web.Request) -> web.Response:
        selection, previous_id = Selection.from_query(request.query), _get_id(request, "previous")
        async with _limit_kafka_wait():
            decision, cursor = await find_next_decision(self.database, self.cluster, selection)
        if decision:
            parameters = {"id": decision.decision_id, "previous": previous_id}
            return build_redirect(selection.build_url("/decision", **parameters))
        next_url = cursor and selection.advance_to(cursor).build_url("/next", previous=previous_id)
        previous = await self._find_previous(request)
        return render_page(
            "queue_end.html", selection=selection, previous=previous, next_url=next_url
        )

    async def _show_decision(self, request: web.Request) -> web.Response:
        selection, identifier = Selection.from_query(request.query), _get_id(request, "id")
        matches = await self._find_decisions(identifier)
        if len(matches) != 1:
            rows = await asyncio.to_thread(self._add_labels, matches[-_LIST_ROW_COUNT:][::-1])
            status = 200 if rows else 404
            return render_page("matches.html", status, identifier=identifier, rows=rows)
        context: dict[str, Any] = {"exchange": None, "exchange_error": None}
        try:
            event = read_event(await self._load_event(matches[0]))
            context["exchange"] = arrange_exchange(event.exchange, matches[0].decision)
        except ScoregateError as error:
            context["exchange_error"] = str(error)
        context["previous"] = await self._find_previous(request)
        return await asyncio.to_thread(self._render_decision, matches[0], selection, context)

    async def _store_label(self, request: web.Request) -> web.Response:
        selection, identifier = Selection.from_query(request.query), _get_id(request, "id")
        if (label := (await _read_form(request)).get("label")) == "none":
            await asyncio.to_thread(unlabel_decision, self.database, identifier)
            return build_redirect(selection.build_url("/decision", id=identifier))
        if label not in ("good", "bad"):
            raise InputError("label must be good, bad or none")
        if len(matches := await self._find_decisions(identifier)) != 1:
            raise InputError(f"{len(matches)} live decisions have the id {identifier!r}")
        [match], events_by_seq = matches, {}
        with suppress(MissingEventError):  # it expired while the reviewer was reading it
            events_by_seq[match.seq] = await self._load_event(match)
        origin: Origin = "sample" if selection.is_sample else "page"
        row = StoredLabel(match.seq, "good" if label == "good" else "bad", origin)
        await asyncio.to_thread(store_labels, self.database, [row], events_by_seq)
        return build_redirect(_build_next_url(selection, match))

    async def _find_decisions(self, identifier: str) -> list[FoundDecision]:
        matches = await asyncio.to_thread(find_by_ids, self.database, [identifier])
        return select_live(matches.get(identifier, []))

    async def _find_previous(self, request: web.Request) -> _LabelledDecision | None:
        if not (identifier := _get_id(request, "previous")):
            return None
        rows = await asyncio.to_thread(self._add_labels, await self._find_decisions(identifier))
        return next(iter(rows), None)

    async def _load_event(self, match: FoundDecision) -> bytes:
        async with _limit_kafka_wait():
            return await load_event(self.database, self.cluster, match.decision)

    def _render_list(self, selection: Selection) -> web.Response:
        (rows, cursor), error = SearchResult([], None), None
        try:
            rows, cursor = search_window(
                self.database, selection.build_filter(), selection.cursor, _LIST_ROW_COUNT
            )
        except InputError as input_error:  # shown beside the form, which keeps what was typed
            error = str(input_error)
        matches = [FoundDecision(row.seq, parse_stored_decision(row.body)) for row in rows]
        return render_page(
            "list.html",
            400 if error else 200,
            selection=selection,
            error=error,
            rows=self._add_labels(matches),
            page_row_count=_LIST_ROW_COUNT,
            next_url=cursor and selection.advance_to(cursor).build_url("/"),
            rates=[] if selection.before else fetch_sample_rates(self.database),
        )

    def _render_decision(
        self, match: FoundDecision, selection: Selection, context: dict[str, Any]
    ) -> web.Response:
        decision = match.decision
        history = fetch_history(DatabaseReader(self.database), decision.event_id)
        rates = fetch_sample_rates(self.database) if selection.is_sample else []
        return render_page(
            "decision.html",
            selection=selection,
            decision=decision,
            label=history.labels.get(decision.decision_id),
            fields=[*list_fields(decision, history)],
            checks=list_check_rows(decision, history),
            rates=[row for row in rates if row.policy == decision.policy],
            next_url=_build_next_url(selection, match),
            **context,
        )

    def _add_labels(self, matches: list[FoundDecision]) -> list[_LabelledDecision]:
        with self.database.open_connection() as connection:
            labels = fetch_labels(connection, [match.seq for match in matches])
        return [(decision, labels.get(seq)) for seq, decision in matches]


def _build_next_url(selection: Selection, match: FoundDecision) -> str:
    """The sample stays in its window. The other queues continue with the next older decision."""
    if not selection.is_sample:
        selection = selection.advance_to(match.cursor)
    return selection.build_url("/next", previous=match.decision.decision_id)


async def _read_form(request: web.Request) -> dict[str, str]:
    return dict(parse_qsl((await request.read()).decode(errors="replace"), keep_blank_values=True))


def _get_id(request: web.Request, parameter_name: str) -> str:
    return replace_lone_surrogates(request.query.get(parameter_name, "")).strip()


@asynccontextmanager
async def _limit_kafka_wait() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_KAFKA_TIMEOUT_SECONDS):
            yield
    except TimeoutError:
        raise ScoregateError(f"no response from Kafka within {_KAFKA_TIMEOUT_SECONDS} s") from None
