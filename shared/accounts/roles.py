"""Each role may do all that those before it may."""

from dataclasses import dataclass
from typing import Literal, get_args

Role = Literal["viewer", "operator", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)


@dataclass(frozen=True)
class Actor:
    name: str
    role: Role
    via: Literal["dashboard", "token"]

    def may(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)
