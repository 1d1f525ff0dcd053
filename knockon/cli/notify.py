"""knockon notify"""

import click

from knockon.core.errors import InputError, KnockonError


@click.command()
@click.argument("receivers", nargs=-1)
@click.option("--test", is_flag=True, help="Send a test to the receivers named, or to all of them.")
@click.option(
    "--config", required=True, metavar="FILE", help="The server's settings, with its [notify] table."
)
def command(receivers: tuple[str, ...], test: bool, config: str) -> None:
    """List the receivers in a settings file, or try them.

    Exits 1 if a test fails.
    """
    import asyncio

    import msgspec

    from knockon.core.settings import load_settings
    from knockon.notify import NotifySettings
    from knockon.notify.delivery import send_trial, trial_message
    from knockon.notify.receivers import DeliveryError

    class Config(msgspec.Struct):  # The rest of the file is the server's to judge.
        notify: NotifySettings = NotifySettings()

    settings = load_settings(config, Config).notify
    chosen = [settings.receiver(name) for name in receivers] or list(settings.receivers)
    if not chosen:
        raise InputError(f"{config}: there is no [[notify.receivers]] table")
    failures = 0
    for receiver in chosen:
        outcome = (
            "; ".join(str(b) for b in settings.router().branches if receiver.name in b.receivers)
            or "a sign of life"
        )
        if test:
            try:
                asyncio.run(send_trial(receiver, trial_message(settings.dashboard_url)))
                outcome = "delivered"
            except DeliveryError as error:
                outcome, failures = f"failed: {error}", failures + 1
        click.echo(f"{receiver.name} ({receiver.kind}): {outcome}")
    if failures:
        raise KnockonError(f"{failures} of {len(chosen)} receivers failed")
