"""The command that makes and changes subscriptions."""

import math
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from domain.errors import Invalid
from domain.secrets import SecretMissing, may_be_made, new_signing_secret
from ops.cli.client.arguments import lower
from ops.cli.client.connection import SUBSCRIPTIONS, Api, Json, Refused
from ops.cli.client.terminal import Output, warn

# Without a name these tell a subscription apart, so that a command run twice does not deliver twice.
_IDENTITY = ("name", "url_ref", "repo_id", "branch", "tag", "paths", "forge_events", "matchers")


def _globs(help: str, *names: str) -> Any:
    return typer.Option(
        *names, help=f"{help} May be repeated; a leading ! excludes.", rich_help_panel="Filters"
    )


def subscribe(
    api: Api,
    out: Output,
    consumer_url: Annotated[
        str | None, typer.Argument(metavar="[URL]", help="Where the webhooks go.", show_default=False)
    ] = None,
    *,
    url_ref: Annotated[
        str | None, typer.Option(help="In place of URL: names a secret that holds it.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="Names it in other commands.")] = None,
    format: Annotated[
        str | None,
        typer.Option(help="generic (the default), github, gitea, gitlab, slack, matrix, ntfy or pagerduty."),
    ] = None,
    events: Annotated[
        list[str] | None,
        typer.Option(
            "--events",
            "--event",
            help="Types, by commas. Default: those that the format and the filters are about, "
            "or else branch.updated,branch.deleted.",
        ),
    ] = None,
    repo_id: Annotated[list[str] | None, _globs("Only repositories that match this glob.")] = None,
    branch: Annotated[list[str] | None, _globs("Only branches that match this glob.")] = None,
    tag: Annotated[list[str] | None, _globs("Only tags that match this glob.")] = None,
    paths: Annotated[
        list[str] | None, _globs("Only pushes that change such a file.", "--paths", "--path")
    ] = None,
    forge_events: Annotated[
        list[str] | None,
        typer.Option(
            "--forge-events",
            "--forge-event",
            help="Only these of a forge's other events, by commas.",
            rich_help_panel="Filters",
        ),
    ] = None,
    matchers: Annotated[
        list[str] | None,
        typer.Option(
            "--matcher",
            "--matchers",
            help='Only incidents with such an alert, as team=~"db|infra". May be repeated.',
            rich_help_panel="Filters",
        ),
    ] = None,
    secret_ref: Annotated[
        str | None, typer.Option(help="Names the signing secret, which is made if it is missing.")
    ] = None,
    authorization_ref: Annotated[
        str | None, typer.Option(help="Names the secret to send as Authorization.")
    ] = None,
    header_refs: Annotated[
        list[str] | None,
        typer.Option(
            "--header-ref",
            "--header-refs",
            metavar="HEADER=REF",
            help="Sends a secret as this header. May be repeated.",
        ),
    ] = None,
    ordered: Annotated[
        bool | None,
        typer.Option(
            "--ordered/--no-ordered",
            help="One delivery of a ref or an incident at a time. Default: for every format but generic.",
            show_default=False,
        ),
    ] = None,
    max_in_flight: Annotated[int | None, typer.Option(help="Requests at once. Default: 32.")] = None,
    max_per_minute: Annotated[
        str | None, typer.Option(metavar="NUMBER", help="Attempts, evenly spaced.")
    ] = None,
    digest_after: Annotated[
        str | None, typer.Option(metavar="NUMBER", help="Chat messages in --digest-seconds before a digest.")
    ] = None,
    digest_seconds: Annotated[str | None, typer.Option(metavar="NUMBER", help="Default: 60.")] = None,
) -> None:
    """Subscribe a URL, or change a subscription. A flag left out keeps its value; an empty one clears it."""
    from domain.deliveries.formats.table import FORMATS

    flags: dict[str, Any] = {
        "url": consumer_url and consumer_url.strip(),
        "url_ref": url_ref,
        "events": events and _words(" ".join(events).lower()),
        "name": name,
        "format": lower(format),
        "repo_id": _one_or_list(repo_id),
        "branch": _one_or_list(branch),
        "tag": _one_or_list(tag),
        "paths": paths and [each for each in paths if each],
        "forge_events": forge_events and _names(forge_events),
        "matchers": matchers and [each for each in matchers if each],
        "secret_ref": secret_ref,
        "authorization_ref": authorization_ref,
        "header_refs": header_refs and _headers(header_refs),
        "ordered": ordered,
        "max_in_flight": max_in_flight,
        "max_per_minute": _number("max_per_minute", max_per_minute),
        "digest_after": _number("digest_after", digest_after),
        "digest_seconds": _number("digest_seconds", digest_seconds),
    }
    given = {field: None if value == "" else value for field, value in flags.items() if value is not None}
    made = None
    try:
        result = _put(api, given)
    except Refused as error:
        missing = (error.field, error.code) == ("secret_ref", SecretMissing.code)
        if not missing or _needs_own_key(api, given) or not (made := _make_secret(api, str(secret_ref))):
            raise
        try:
            result = _put(api, given)
        except Refused:
            made.unlink()
            raise
    out.data(result)
    out.say(f"{result['url']} gets {', '.join(result['events'])} (subscription {result['id']}).")
    if made:
        out.say(f"Made the signing secret {made}. Give its text to the consumer.")
    elif not result["secret_ref"] and FORMATS[result["format"]].signs:
        out.say("Its webhooks are not signed; add --secret-ref NAME to sign them.")
    if result["paused"]:
        out.say(f"It is paused: hookledger resume {result['id']}")
    for warning in result["warnings"]:
        warn(f"warning: {warning}")
    test = f"`hookledger ping {shlex.quote(result['name'] or result['id'])}`"
    if any(each.startswith("branch.") for each in result["events"]):
        test = f"push, or try {test} or `hookledger sample-push REPO_ID BRANCH`; then `hookledger deliveries`"
    out.say("", f"Next: {test}.")


def _put(api: Api, given: Json) -> Json:
    from domain.deliveries.subscription import usual_events

    if found := _known(api, given):
        return api.call("PATCH", f"{SUBSCRIPTIONS}/{found['id']}", given)
    fields = {field: value for field, value in given.items() if value is not None}
    return api.call("POST", SUBSCRIPTIONS, {"events": usual_events(given), **fields})


def _known(api: Api, given: Json) -> Json | None:
    from domain.deliveries.subscription import usual_events

    events = set(given.get("events") or usual_events(given))
    for each in api.items(SUBSCRIPTIONS):
        same = all((each[field] or None) == (given.get(field) or None) for field in _IDENTITY)
        same_url = each["url_ref"] or each["url"] == given.get("url")
        if (each["name"] and each["name"] == given.get("name")) or (
            same and same_url and set(each["events"]) == events
        ):
            return each
    return None


def _needs_own_key(api: Api, given: Json) -> bool:
    """A routing key is PagerDuty's to make, and a chat has no use for a signing secret."""
    from domain.deliveries.formats.table import FORMATS

    form = FORMATS[given.get("format") or (_known(api, given) or {}).get("format", "generic")]
    return not form.signs or "secret_ref" in form.needs


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _names(values: list[str]) -> list[str]:
    """GitLab's hold spaces, as `Merge Request Hook` does."""
    return [name.strip() for value in values for name in value.split(",") if name.strip()]


def _one_or_list(globs: list[str] | None) -> str | list[str] | None:
    return globs[0] if globs and len(globs) == 1 and not globs[0].startswith("!") else globs


def _headers(pairs: list[str]) -> dict[str, str]:
    split = [pair.partition("=") for pair in pairs if pair]
    if not all(name and ref for name, _, ref in split):
        raise Invalid("header_refs: give each as HEADER=REF, where REF names a secret")
    return {name.strip(): ref.strip() for name, _, ref in split}


def _number(field: str, text: str | None) -> float | str | None:
    """An empty one stays, to clear the field."""
    if not text:
        return text
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return int(number) if number.is_integer() else number
    raise Invalid(f"{field}: must be a number")


def _make_secret(api: Api, ref: str) -> Path | None:
    if api.secrets and may_be_made(ref) and api.secrets.make(ref, new_signing_secret()):
        return api.secrets.folder / ref
    return None
