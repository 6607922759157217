"""HTTP to servers on loopback."""

import urllib.request

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get(address: str, path: str, token: str | None = None, method: str = "GET") -> str:
    """The body. Any status but success raises an OSError, which `wait_for` takes for "not yet"."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    request = urllib.request.Request(f"http://{address}{path}", headers=headers, method=method)
    with _direct.open(request, timeout=30) as response:
        return str(response.read().decode())
