"""The service: a page, and a session for each visitor."""

import asyncio
import contextlib
import hashlib
import json
import mimetypes
import secrets
import tempfile
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from urllib.parse import quote

from pydantic_ai.models import Model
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

from .recorded import RECORDED
from .tools import explain, workspace_path
from .visitor import Visitor

HERE = Path(__file__).parent
POLICY = HERE / "policy.toml"
MAX_UPLOAD, MAX_MESSAGE, MAX_VISITORS = 100 << 20, 20_000, 200
COOKIE_SECONDS = 400 * 86400  # Browsers keep none for longer.

# Only what a browser cannot run as a page is shown in place. The rest is downloaded.
PREVIEWED = {"image/png", "image/jpeg", "application/pdf", "text/plain"}


Handler = Callable[[Request, Visitor], Awaitable[Response]]


class Service:
    def __init__(self, model: Model, data: Path, policy: Path = POLICY) -> None:
        self.model = model
        self.data = data
        self.policy = policy
        self.visitors: OrderedDict[str, Visitor] = OrderedDict()

    def app(self) -> Starlette:
        routes: list[tuple[str, str, Handler]] = [
            ("GET", "/state", self.state),
            ("GET", "/progress/{after:int}", self.progress),
            ("POST", "/chat", self.chat),
            ("POST", "/stop", self.stop),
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
            ],
            lifespan=self.lifespan,
        )

    @contextlib.asynccontextmanager
    async def lifespan(self, _: Starlette) -> AsyncIterator[None]:
        self.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        sessions = set(hutch.sessions())
        for stored in self.data.glob("visitor-*.json"):
            if stored.stem not in sessions:
                stored.unlink()
        yield
        await asyncio.gather(*(visitor.stop() for visitor in self.visitors.values()))

    async def page(self, request: Request) -> Response:
        response = FileResponse(
            HERE / "static/index.html", headers={"Content-Security-Policy": "default-src 'self'"}
        )
        # With "strict", a link from another site would arrive without the cookie, and get a new one.
        known = request.cookies.get("visitor", "")
        secret = known if len(known) >= 32 else secrets.token_urlsafe(32)
        response.set_cookie("visitor", secret, COOKIE_SECONDS, httponly=True, samesite="lax")
        response.headers["Cache-Control"] = "no-store"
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
                if id not in self.visitors:
                    self.make_room()
                    self.visitors[id] = Visitor(id, self.policy, self.data)
                self.visitors.move_to_end(id)
                return await handler(request, self.visitors[id])
            except (hutch.HutchError, PermissionError) as error:
                if getattr(error, "code", "") == "session_not_found":
                    self.visitors.pop(
                        id, None
                    )  # It was deleted, so the next request makes another.
                statuses = {"no_space": 507, "too_large": 413, "not_found": 404}
                raise HTTPException(
                    statuses.get(getattr(error, "code", ""), 400), explain(error)
                ) from error

        return endpoint

    def make_room(self) -> None:
        """An idle visitor's sandbox stops. Their files and their conversation stay."""
        if len(self.visitors) < MAX_VISITORS:
            return
        if not (idle := [id for id, visitor in self.visitors.items() if not visitor.is_busy]):
            raise HTTPException(503, "The service is busy. Try again in a minute.")
        del self.visitors[idle[0]]

    async def state(self, request: Request, visitor: Visitor) -> Response:
        state = {
            "model": self.model.model_name,
            "recorded": self.model is RECORDED,
            "max_upload": MAX_UPLOAD,
        }
        # A name may not be valid Unicode, which only the escaping in `json.dumps` can carry.
        return Response(json.dumps(state | await visitor.files()), media_type="application/json")

    async def progress(self, request: Request, visitor: Visitor) -> Response:
        return JSONResponse(visitor.progress(request.path_params["after"]))

    async def chat(self, request: Request, visitor: Visitor) -> Response:
        """It answers with the events as they come. Leaving does not stop the work."""
        pieces = [
            piece async for piece in _capped(request, MAX_MESSAGE, "The message is too long.")
        ]
        if not (message := b"".join(pieces).decode(errors="replace").strip()):
            raise HTTPException(400, "The message is empty.")
        if visitor.is_busy:
            raise HTTPException(409, "Wait for the last answer, or press Stop.")
        visitor.begin(self.model, message)

        async def events(seen: int) -> AsyncIterator[str]:
            while visitor.is_busy or seen < visitor.talk.last_id:
                for event in visitor.talk.after(seen):
                    seen = event["id"]
                    yield json.dumps(event) + "\n"
                await asyncio.sleep(0.1)

        return StreamingResponse(events(visitor.talk.last_id), media_type="application/x-ndjson")

    async def stop(self, request: Request, visitor: Visitor) -> Response:
        await visitor.stop()
        return JSONResponse({})

    async def upload(self, request: Request, visitor: Visitor) -> Response:
        name = request.path_params["name"]
        with tempfile.TemporaryFile() as file:
            async for piece in _capped(
                request, MAX_UPLOAD, f"It is larger than {MAX_UPLOAD >> 20} MiB."
            ):
                file.write(piece)
            file.seek(0)
            taken = [upload.name for upload in await visitor.session.files.list("uploads")]
            if request.headers.get("if-none-match") == "*" and name in taken:
                raise HTTPException(412, "There is an upload of that name already.")
            return JSONResponse({"path": await visitor.session.upload(file, name)})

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
        path = Path(workspace_path(request.path_params["path"]))
        if path.parent == Path("/workspace/uploads"):
            await visitor.session.remove_upload(path.name)
        else:
            await visitor.session.files.remove(path)
        return JSONResponse({})

    async def audit(self, request: Request, visitor: Visitor) -> Response:
        return HTMLResponse((await visitor.session.audit_report()).html)


async def _capped(request: Request, limit: int, problem: str) -> AsyncIterator[bytes]:
    size = 0
    async for piece in request.stream():
        size += len(piece)
        if size > limit:
            raise HTTPException(413, problem)
        yield piece
