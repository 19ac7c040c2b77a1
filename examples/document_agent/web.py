"""The service: a page, and a session for each visitor."""

import hashlib
import json
import mimetypes
import secrets
import tempfile
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import (
    FileResponse,
    HTMLResponse,
    JSONResponse,
    Response,
    StreamingResponse,
)
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

import hutch

from .agent import converse, explain, workspace_path
from .models import Model, Recorded, Turn

HERE = Path(__file__).parent
POLICY = HERE / "policy.toml"
MAX_UPLOAD, MAX_MESSAGE, MAX_VISITORS = 100 << 20, 20_000, 200

# Only what a browser cannot run as a page is shown in place. The rest is downloaded.
PREVIEWED = {"image/png", "image/jpeg", "application/pdf", "text/plain"}


class Visitor:
    def __init__(self, id: str, policy: Path) -> None:
        self.session = hutch.AsyncSession(id, policy)
        self.turns: list[Turn] = []
        self.busy = False


Handler = Callable[[Request, Visitor], Awaitable[Response]]


class Service:
    def __init__(self, model: Model, policy: Path = POLICY) -> None:
        self.model = model
        self.policy = policy
        self.visitors: OrderedDict[str, Visitor] = OrderedDict()

    def app(self) -> Starlette:
        routes: list[tuple[str, str, Handler]] = [
            ("GET", "/state", self.state),
            ("POST", "/chat", self.chat),
            ("PUT", "/uploads/{name}", self.upload),
            ("GET", "/files/{path:path}", self.download),
            ("DELETE", "/files/{path:path}", self.remove),
            ("GET", "/audit", self.audit),
        ]
        return Starlette(
            routes=[
                Route("/", self.page),
                Mount("/static", StaticFiles(directory=HERE / "static")),
                *(
                    Route(path, self.for_visitor(handler), methods=[method])
                    for method, path, handler in routes
                ),
            ]
        )

    async def page(self, request: Request) -> Response:
        response = FileResponse(
            HERE / "static/index.html", headers={"Content-Security-Policy": "default-src 'self'"}
        )
        if "visitor" not in request.cookies:
            response.set_cookie(
                "visitor", secrets.token_urlsafe(32), httponly=True, samesite="strict"
            )
        return response

    def for_visitor(self, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        """No request names a session: its ID is a hash of the visitor's secret cookie."""

        async def endpoint(request: Request) -> Response:
            if len(cookie := request.cookies.get("visitor", "")) < 32:
                raise HTTPException(401, "Open the page first.")
            if request.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
                raise HTTPException(403, "That request came from another site.")
            id = "visitor-" + hashlib.sha256(cookie.encode()).hexdigest()[:32]
            try:
                visitor = self.visitors[id] = self.visitors.get(id) or Visitor(id, self.policy)
                self.visitors.move_to_end(id)
                if len(self.visitors) > MAX_VISITORS:
                    self.visitors.popitem(last=False)  # Its sandbox stops, and its files stay.
                return await handler(request, visitor)
            except (hutch.HutchError, PermissionError) as error:
                statuses = {"no_space": 507, "too_large": 413, "not_found": 404}
                raise HTTPException(
                    statuses.get(getattr(error, "code", ""), 400), explain(error)
                ) from error

        return endpoint

    async def state(self, request: Request, visitor: Visitor) -> Response:
        async def names(directory: str) -> list[str]:
            return [
                file.name
                for file in await visitor.session.files.list(directory)
                if file.type == "file"
            ][:500]

        state = {"model": self.model.name, "recorded": isinstance(self.model, Recorded)}
        return Response(
            json.dumps(state | {"uploads": await names("uploads"), "results": await names(".")})
        )

    async def chat(self, request: Request, visitor: Visitor) -> Response:
        message = b"".join([piece async for piece in _capped(request, MAX_MESSAGE)]).decode(
            errors="replace"
        )

        async def events() -> AsyncIterator[str]:
            if visitor.busy:
                yield json.dumps({"error": "Wait for the last answer first."}) + "\n"
                return
            visitor.busy = True
            try:
                async for event in converse(self.model, visitor.session, visitor.turns, message):
                    yield json.dumps(event) + "\n"
            except Exception as error:
                yield json.dumps({"error": f"The model failed ({type(error).__name__})."}) + "\n"
            finally:
                visitor.busy = False

        return StreamingResponse(events(), media_type="application/x-ndjson")

    async def upload(self, request: Request, visitor: Visitor) -> Response:
        with tempfile.TemporaryFile() as file:
            async for piece in _capped(request, MAX_UPLOAD):
                file.write(piece)
            file.seek(0)
            return JSONResponse(
                {"path": await visitor.session.upload(file, request.path_params["name"])}
            )

    async def download(self, request: Request, visitor: Visitor) -> Response:
        path = workspace_path(request.path_params["path"])
        kind = mimetypes.guess_type(path)[0] or ""
        shown = kind in PREVIEWED and "download" not in request.query_params
        disposition = (
            f"{'inline' if shown else 'attachment'}; filename*=UTF-8''{quote(Path(path).name)}"
        )
        headers = {"Content-Disposition": disposition, "X-Content-Type-Options": "nosniff"}
        return Response(
            await visitor.session.files.read(path),
            200,
            headers,
            kind if shown else "application/octet-stream",
        )

    async def remove(self, request: Request, visitor: Visitor) -> Response:
        await visitor.session.files.remove(workspace_path(request.path_params["path"]))
        return JSONResponse({})

    async def audit(self, request: Request, visitor: Visitor) -> Response:
        return HTMLResponse((await visitor.session.audit_report()).html)


async def _capped(request: Request, limit: int) -> AsyncIterator[bytes]:
    size = 0
    async for piece in request.stream():
        size += len(piece)
        if size > limit:
            raise HTTPException(413, f"That is larger than {limit} bytes.")
        yield piece
