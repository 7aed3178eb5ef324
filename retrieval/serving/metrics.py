"""Prometheus metrics. No label holds anything that a user sent."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from retrieval.serving.reloader import Reloader

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metrics:
    def __init__(self, reloader: Reloader) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("clicksight_requests", "Requests answered.", ["route", "status"], registry=registry)
        self.seconds = Histogram(
            "clicksight_request_seconds", "Time to answer.", ["route"], registry=registry, buckets=_SECONDS
        )
        self.cached = Counter("clicksight_cached_searches", "Searches answered from memory.", registry=registry)
        self.weak = Counter("clicksight_weak_searches", "Searches that nothing matched well.", registry=registry)
        self.clicks = Counter("clicksight_clicks", "Clicks recorded.", registry=registry)
        self.unrecorded = Counter("clicksight_unrecorded_searches", "Searches the disk refused.", registry=registry)
        Gauge("clicksight_generation", "The generation in use.", registry=registry).set_function(
            lambda: reloader.searcher.generation.number
        )
        Gauge("clicksight_pictures", "Its pictures.", registry=registry).set_function(
            lambda: reloader.searcher.catalog.picture_count
        )
        Gauge("clicksight_healthy", "Whether /healthz answers 200.", registry=registry).set_function(
            lambda: reloader.trouble() is None
        )
        Gauge("clicksight_items", "Its items.", registry=registry).set_function(lambda: len(reloader.searcher.catalog))


class Measuring:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, noting)
        finally:
            if scope["type"] == "http":
                route = getattr(scope.get("route"), "path_format", "other")
                self._metrics.requests.labels(route, status).inc()
                self._metrics.seconds.labels(route).observe(time.perf_counter() - started)
