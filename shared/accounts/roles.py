"""Roles, and those who have them. Each role may do all that the roles before it may."""

from dataclasses import dataclass
from typing import Literal, get_args

Role = Literal["viewer", "operator", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)


@dataclass(frozen=True)
class Account:
    """A user or a named API token, as it is listed."""

    name: str
    role: Role
    made_at: float  # Unix time


@dataclass(frozen=True)
class Actor:
    """Whoever makes a request: a user who is signed in, or a program with a token."""

    name: str
    role: Role
    via: Literal["dashboard", "token"]

    def may(self, role: Role) -> bool:
        """Returns whether the actor has this role or a higher one."""
        return ROLES.index(self.role) >= ROLES.index(role)
