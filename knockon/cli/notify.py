from typing import TYPE_CHECKING

import click

from knockon.core.errors import InputError, KnockonError

if TYPE_CHECKING:
    from knockon.notify import NotifySettings
    from knockon.notify.receivers.base import Receiver


@click.command()
@click.argument("receivers", nargs=-1)
@click.option("--config", metavar="FILE", help="The server's settings, with its [notify] table.")
@click.option("--test", is_flag=True, help="Send a test to the receivers named, or to all of them.")
@click.option("--match", metavar="LABELS", help="Say who would hear of an alert: team=pay,severity=critical.")
@click.option("--from-alertmanager", metavar="FILE", help="Print an alertmanager.yml as a [notify] table.")
def command(
    receivers: tuple[str, ...],
    config: str | None,
    test: bool,
    match: str | None,
    from_alertmanager: str | None,
) -> None:
    """Say who hears of what, try receivers, or convert Alertmanager's configuration.

    Exits 1 if a test fails.
    """
    if bool(config) == bool(from_alertmanager):
        raise click.UsageError("give either --config or --from-alertmanager")
    if (test or receivers) and (match is not None or from_alertmanager):
        raise click.UsageError("--test and receivers' names go with --config alone")
    if from_alertmanager:
        from knockon.notify.from_alertmanager import Conversion

        conversion = Conversion(from_alertmanager)
        settings = conversion.settings
    else:
        settings = _load(config or "")
    if match is not None:
        _match(settings, match)
    elif from_alertmanager:
        click.echo(conversion.as_toml())
        click.echo("\n".join(f"not carried over: {note}" for note in conversion.notes), err=True)
    else:
        _list(settings, receivers, test)


def _load(config: str) -> "NotifySettings":
    import msgspec

    from knockon.core.settings import load_settings
    from knockon.notify import NotifySettings

    class Config(msgspec.Struct):  # The rest of the file is the server's to judge.
        notify: NotifySettings = NotifySettings()

    settings = load_settings(config, Config).notify
    if not settings.receivers:
        raise InputError(f"{config}: there is no [[notify.receivers]] table")
    return settings


def _match(settings: "NotifySettings", labels: str) -> None:
    from knockon.notify.listing import event_with, who_hears

    event = event_with(labels)
    if lines := who_hears(settings, event):
        click.echo("\n".join(lines))
    else:
        click.echo(f"nobody: no route takes this {event.severity} alert")


def _list(settings: "NotifySettings", names: tuple[str, ...], test: bool) -> None:
    from knockon.notify.listing import what_it_hears

    chosen = [settings.receiver(name) for name in names] or list(settings.receivers)
    failures = 0
    for receiver in chosen:
        outcome = what_it_hears(settings, receiver)
        if test and receiver.kind != "discard":
            outcome = _send_test(receiver, settings.dashboard_url)
            failures += outcome != "delivered"
        click.echo(f"{receiver.name} ({receiver.kind}): {outcome}")
    if failures:
        raise KnockonError(f"{failures} of {len(chosen)} receivers failed")


def _send_test(receiver: "Receiver", dashboard_url: str | None) -> str:
    import asyncio

    from knockon.notify.delivery import send_trial, trial_message

    try:
        asyncio.run(send_trial(receiver, trial_message(dashboard_url)))
    except KnockonError as error:
        return f"failed: {error}"
    return "delivered"
