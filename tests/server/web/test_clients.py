import pytest

from testbed.server import serving

ANA = {"name": "ana", "password": "correct horse battery"}


@pytest.mark.parametrize(("trusted", "anas_status"), [(["127.0.0.0/8", "10.0.0.9"], 204), ([], 429)])
async def test_behind_a_trusted_proxy_one_clients_wrong_passwords_lock_out_nobody_else(
    tmp_path, trusted, anas_status
):
    async with serving(tmp_path, trusted_proxies=trusted) as api:
        await api.post("users", ANA)
        for attempt, status in enumerate([401] * 5 + [429]):
            # What stands before the address that the proxy saw is the client's own word.
            sent = {
                "X-Forwarded-For": f"192.0.2.{attempt}, 198.51.100.7, 10.0.0.9",
                "Knockon-Relay": f"guess {attempt}",
            }
            await api.refused(status, "POST", "session", ANA | {"password": "wrong"}, headers=sent)
        await api.call(
            "POST", "session", ANA, anas_status, headers={"X-Forwarded-For": "203.0.113.1, 10.0.0.9"}
        )
