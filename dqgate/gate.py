"""Another name for `dqgate_runtime`, the client that asks a deployed gate whether it is open."""

from dqgate_runtime import GateClosed, GateStatus, gate_status, require_open

__all__ = ["GateClosed", "GateStatus", "gate_status", "require_open"]
