"""`Settings` as ROS parameters."""

import difflib
from collections.abc import Callable
from dataclasses import fields, replace

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from pointmac_ros.errors import InputError
from pointmac_ros.pipeline.settings import Settings, allowed

_SETTINGS = {setting.name: setting for setting in fields(Settings)}


class Parameters:
    """Declares the node's parameters, and keeps `settings` valid and current.

    While `frozen` says so, only live settings may change.
    """

    def __init__(self, node: Node, frozen: Callable[[], bool]) -> None:
        self._frozen = frozen
        values = {}
        for name, setting in _SETTINGS.items():
            # Typed dynamically, or ROS would refuse 50 for 50.0 before we could accept it.
            descriptor = ParameterDescriptor(
                description=setting.metadata["help"],
                additional_constraints=allowed(setting),
                dynamic_typing=True,
            )
            default = (
                list(setting.default) if isinstance(setting.default, tuple) else setting.default
            )
            values[name] = node.declare_parameter(name, default, descriptor).value
        self.settings = Settings(**values)
        _check_for_typos(node)
        node.add_on_set_parameters_callback(self._on_set)

    def _on_set(self, parameters: list[Parameter]) -> SetParametersResult:
        try:
            changed = replace(
                self.settings, **{p.name: p.value for p in parameters if p.name in _SETTINGS}
            )
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        for name, setting in _SETTINGS.items():
            differs = getattr(changed, name) != getattr(self.settings, name)
            if differs and self._frozen() and not setting.metadata["live"]:
                reason = f"{name} can change only while the node is unconfigured"
                return SetParametersResult(successful=False, reason=reason)
        self.settings = changed
        return SetParametersResult(successful=True)


def _check_for_typos(node: Node) -> None:
    """ROS ignores undeclared parameters in silence. A `/**` file may hold other nodes' too."""
    for name in node._parameter_overrides:  # rclpy has no public way to list them
        if node.has_parameter(name) or name.startswith("qos_overrides."):
            continue
        similar = difflib.get_close_matches(name.lower(), _SETTINGS, n=1, cutoff=0.8)
        if similar and not name.startswith(f"{similar[0]}_"):  # device_id is no typo of device
            raise InputError(f"there is no parameter {name!r}; did you mean {similar[0]}?")
        node.get_logger().warning(f"ignoring the unknown parameter {name!r}")
