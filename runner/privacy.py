"""What stays on this machine. It keeps libraries from calling home, without changing any of the user's files."""

import ipaddress
import os

_SWITCHES = {
    "ORT_DISABLE_TELEMETRY": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "GRADIO_ANALYTICS_ENABLED": "False",
    "NNCF_CI": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
}


def switch_off_telemetry() -> None:
    """Call this before any ML library is imported: OpenVINO sends an event on import."""
    os.environ.update(_SWITCHES)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
