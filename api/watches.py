"""Watches and branches."""

from datetime import datetime
from functools import partial
from uuid import uuid4

from msgspec import UNSET, Struct, UnsetType, structs

from api.context import Context
from api.inputs import given
from api.operations import Answer, operation
from domain.branch import Branch
from domain.errors import Invalid
from domain.watch import Name, PollSeconds, Url, Verify, Watch, WatchDeleted, WatchSpec
from eventlog.transaction import Transaction
from projections.branches import BranchQuery, list_branches
from projections.paging import Page, existing, one
from projections.watches import WatchQuery, list_watches

PATH = "/api/listeners/branches"


class NewWatch(Struct, frozen=True, forbid_unknown_fields=True):
    repo_id: Name
    branch: Name
    repository: Name | None = None
    secret_ref: Name | None = None
    remote_url: Url | None = None
    token_ref: Name | None = None
    ssh_key_ref: Name | None = None
    poll_seconds: PollSeconds = 60
    verify: Verify = "when_in_doubt"


class WatchPatch(Struct, frozen=True, forbid_unknown_fields=True):
    branch: Name | UnsetType = UNSET
    repository: Name | UnsetType = UNSET
    secret_ref: Name | UnsetType | None = UNSET
    remote_url: Url | UnsetType | None = UNSET
    token_ref: Name | UnsetType | None = UNSET
    ssh_key_ref: Name | UnsetType | None = UNSET
    poll_seconds: PollSeconds | UnsetType = UNSET
    verify: Verify | UnsetType = UNSET


class WatchView(WatchSpec, frozen=True, kw_only=True):
    id: str
    created_at: datetime | None
    forge_name: str | None  # the name in the forge's latest callback, which differs after a rename

    @classmethod
    def of(cls, watch: Watch) -> "WatchView":
        spec = structs.asdict(watch.spec)
        return cls(id=watch.id, created_at=watch.created_at, forge_name=watch.forge_name, **spec)


class BranchView(Struct):
    repo_id: str
    branch: str
    head: str | None
    sequence: int
    deleted: bool
    updated_at: datetime | None

    @classmethod
    def of(cls, branch: Branch) -> "BranchView":
        return cls(
            branch.repo_id, branch.branch, branch.head, branch.sequence, branch.deleted, branch.updated_at
        )


class Watches:
    def __init__(self, context: Context) -> None:
        self._context = context

    @operation("POST", PATH, 201, 200)
    async def create(self, actor: str, body: NewWatch) -> Answer[WatchView]:
        """Watch a branch, or update the watch with this repo_id and branch."""
        spec = WatchSpec(**{**structs.asdict(body), "repository": body.repository or body.repo_id})
        await self._check(spec, set(body.__struct_fields__))
        return await self._context.writer.submit(partial(self._put, str(uuid4()), spec), actor)

    @operation("GET", PATH)
    async def list(self, query: WatchQuery) -> Page[WatchView]:
        """List the watches."""
        return (await list_watches(self._context.reader, query)).map(WatchView.of)

    @operation("GET", PATH + "/{id}")
    async def get(self, id: str) -> WatchView:
        """Show a watch."""
        return WatchView.of(await one(self._context.reader, Watch, id))

    @operation("PATCH", PATH + "/{id}")
    async def patch(self, actor: str, id: str, body: WatchPatch) -> WatchView:
        """Change a watch. Its repository, remote, secrets and verify change for all of its repo_id."""
        changes = given(body)
        watch = await one(self._context.reader, Watch, id)
        await self._check(structs.replace(watch.spec, **changes), set(changes))

        def change(tx: Transaction) -> WatchView:
            watch = existing(tx.get(Watch, id))
            spec = structs.replace(watch.spec, **changes)
            siblings = self._context.watches.current(tx).check(id, spec, changing_all=True)
            _configure(tx, watch, spec)
            for sibling in tx.load(Watch, [each.id for each in siblings]):
                _configure(tx, sibling, structs.replace(sibling.spec, **spec.shared()))
            return WatchView.of(watch)

        return await self._context.writer.submit(change, actor)

    @operation("DELETE", PATH + "/{id}", 204)
    async def delete(self, actor: str, id: str) -> None:
        """Stop watching. What was recorded of its branches stays."""

        def remove(tx: Transaction) -> None:
            watch = existing(tx.get(Watch, id))
            tx.record(watch, WatchDeleted(watch.repo_id, watch.spec.branch), watch)

        await self._context.writer.submit(remove, actor)

    @operation("GET", "/api/branches")
    async def branches(self, query: BranchQuery) -> Page[BranchView]:
        """List the branches, each with its last recorded revision."""
        return (await list_branches(self._context.reader, query)).map(BranchView.of)

    def _put(self, new_id: str, spec: WatchSpec, tx: Transaction) -> Answer[WatchView]:
        index = self._context.watches.current(tx)
        known = index.find(spec.repo_id, spec.branch)
        watch = tx.get(Watch, known.id) if known else Watch(new_id)
        if siblings := index.check(watch.id, spec, changing_all=False):
            spec = structs.replace(spec, repository=siblings[0].spec.repository)
        _configure(tx, watch, spec)
        return Answer(WatchView.of(watch), 200 if known else 201)

    async def _check(self, spec: WatchSpec, fields: set[str]) -> None:
        """`fields` are those that the request sets."""
        if set(spec.repo_id) & set("*?["):
            raise Invalid("repo_id: must not hold *, ? or [")
        if spec.branch.startswith("refs/heads/") or " " in spec.branch:
            raise Invalid(
                "branch: give a name or glob such as main or release/*, without refs/heads/ or spaces"
            )
        for field in ("secret_ref", "token_ref", "ssh_key_ref"):
            if field in fields:
                self._context.check_ref(field, getattr(spec, field))
        if spec.remote_url:
            raise Invalid("remote_url: Git remotes are not supported yet")
        if spec.token_ref or spec.ssh_key_ref or spec.verify == "always":
            raise Invalid("remote_url: is needed for token_ref, ssh_key_ref and verify = always")


def _configure(tx: Transaction, watch: Watch, spec: WatchSpec) -> None:
    if fact := watch.configure(spec):
        tx.record(watch, fact, watch)
