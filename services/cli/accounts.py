"""`readroom users`, `readroom tokens` and `readroom audit`."""

import sys
from datetime import datetime
from typing import Annotated

import typer

from services.cli.listing import FormatOption, print_rows
from services.cli.options import Config, DataDir
from services.runtime.site import iso_time, open_site
from shared.accounts.roles import Account, Role

users = typer.Typer(help="The people who sign in to the dashboard.", no_args_is_help=True)
tokens = typer.Typer(help="Tokens for programs that call the API.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME")]
RoleOption = Annotated[Role, typer.Option(help="A viewer reads, an operator also acts, an admin may do anything.")]


@users.command("add")
def add_user(name: Name, role: RoleOption = "viewer", config: Config = None, data_dir: DataDir = None) -> None:
    """Add a user. The password is asked for, or read from a pipe."""
    from shared.accounts.users import add_user, checked_name

    site = open_site(data_dir, config)
    name = checked_name(name)
    add_user(site.database, name, role, _ask_password())
    site.record(f"Add a user as {role}", name)
    print(f"Added {name} as {role}.")


@users.command()
def password(name: Name, config: Config = None, data_dir: DataDir = None) -> None:
    """Give a user a new password, and sign them out."""
    from shared.accounts.users import set_password

    site = open_site(data_dir, config)
    set_password(site.database, name, _ask_password())
    site.record("Change a user's password", name)
    print("The password is changed.")


@users.command("role")
def change_role(name: Name, role: Role, config: Config = None, data_dir: DataDir = None) -> None:
    """Give a user another role, at once."""
    from shared.accounts.users import set_role

    site = open_site(data_dir, config)
    set_role(site.database, name, role)
    site.record(f"Make a user {role}", name)
    print(f"The role is now {role}.")


@users.command()
def remove(name: Name, config: Config = None, data_dir: DataDir = None) -> None:
    """Remove a user, and sign them out. Their marks and audit entries stay."""
    from shared.accounts.users import remove_user

    site = open_site(data_dir, config)
    remove_user(site.database, name)
    site.record("Remove a user", name)
    print("The user is removed.")


@users.command("list")
def list_users(config: Config = None, data_dir: DataDir = None, output: FormatOption = "table") -> None:
    """List the users."""
    from shared.accounts.users import list_users

    _print_accounts(list_users(open_site(data_dir, config).database), output)


@tokens.command("add")
def add_token(name: Name, role: RoleOption = "viewer", config: Config = None, data_dir: DataDir = None) -> None:
    """Make a token, and print it. Only its hash is kept, so it cannot be shown again."""
    from shared.accounts.tokens import add_token

    site = open_site(data_dir, config)
    secret = add_token(site.database, name, role)
    site.record(f"Add a token as {role}", name)
    print(secret)


@tokens.command()
def revoke(name: Name, config: Config = None, data_dir: DataDir = None) -> None:
    """End a token, at once."""
    from shared.accounts.tokens import revoke_token

    site = open_site(data_dir, config)
    revoke_token(site.database, name)
    site.record("Revoke a token", name)
    print("The token is revoked.")


@tokens.command()
def seal(config: Config = None, data_dir: DataDir = None) -> None:
    """Keep only a hash of the site's own token, which stays valid. A generated one is printed for the last time."""
    from shared.accounts.site_token import seal

    site = open_site(data_dir, config)
    token, sealed = seal(site.settings)
    print(f"Set api_token (READROOM_API_TOKEN) to {sealed}" if site.settings.given_token else token)
    site.record("Seal a token", "site token")  # last: the token must be shown even if this fails


@tokens.command("list")
def list_tokens(config: Config = None, data_dir: DataDir = None, output: FormatOption = "table") -> None:
    """List the tokens, apart from the site's own."""
    from shared.accounts.tokens import list_tokens

    _print_accounts(list_tokens(open_site(data_dir, config).database), output)


def audit(
    who: Annotated[str | None, typer.Option(help="A user's or a token's name.")] = None,
    subject: Annotated[str | None, typer.Option(help="A case's id, say, or the start of it.")] = None,
    action: Annotated[str | None, typer.Option(help="Any part of it, such as download.")] = None,
    since: Annotated[datetime | None, typer.Option(help="From this local time on.")] = None,
    until: Annotated[datetime | None, typer.Option(help="Before this local time.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=2**31, help="How many entries.")] = 100,
    config: Config = None,
    data_dir: DataDir = None,
    output: FormatOption = "table",
) -> None:
    """Show who viewed or changed what, newest first."""
    from shared.accounts.audit import list_entries

    database = open_site(data_dir, config).database
    entries = list_entries(database, who=who, subject=subject, action=action, since=since, until=until, limit=limit)
    rows = [entry.model_dump() | {"at": entry.at.isoformat(timespec="seconds")} for entry in entries]
    print_rows(["at", "who", "via", "action", "subject", "result", "address"], rows, output)


def _ask_password() -> str:
    """Returns the password as typed or piped. It is never an option, which the machine's other users could see."""
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True))
    return sys.stdin.readline().rstrip("\r\n")


def _print_accounts(accounts: list[Account], output: FormatOption) -> None:
    rows = [{"name": account.name, "role": account.role, "made": iso_time(account.made_at)} for account in accounts]
    print_rows(["name", "role", "made"], rows, output)
