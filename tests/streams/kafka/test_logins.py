"""PLAIN, OAUTHBEARER and MSK's IAM. The broker checks tokens' claims, but no signature."""

import asyncio
import base64
import json
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from aiokafka import AIOKafkaProducer
from kafka import KafkaAdminClient

from horocast.streams.errors import HorocastError
from horocast.streams.kafka.broker import LocalBroker, free_port
from horocast.streams.kafka.connection import Connection
from horocast.streams.kafka.tokens import Tokens

SECURITY = "org.apache.kafka.common.security"
LISTENER = "listener.name.clients"


def jwt(scope="kafka", life=600):
    claims = {"sub": "horocast", "scope": scope, "iat": time.time() - 1, "exp": time.time() + life}
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
    return b".".join(base64.urlsafe_b64encode(part).rstrip(b"=") for part in parts).decode() + "."


class Issuer(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic "))
        known = (login, form["grant_type"]) == (b"app:client-secret", ["client_credentials"])
        self.send_response(self.server.status if known else 401)
        self.end_headers()
        token = jwt(*form["scope"], self.server.life)
        self.wfile.write(
            json.dumps({"access_token": token, "expires_in": self.server.life}).encode()
        )

    def log_message(self, *_):
        pass


@pytest.fixture
def issuer():
    with ThreadingHTTPServer(("127.0.0.1", 0), Issuer) as server:
        server.status, server.life = 200, 600
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def address(kafka_installed, tmp_path_factory):
    properties = {
        "listener.security.protocol.map": "CLIENTS:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
        "sasl.enabled.mechanisms": "PLAIN,OAUTHBEARER",
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
        f"{LISTENER}.plain.sasl.jaas.config": f"{SECURITY}.plain.PlainLoginModule required"
        ' username="alice" password="plain-secret" user_alice="plain-secret";',
        f"{LISTENER}.oauthbearer.sasl.jaas.config": f"{SECURITY}.oauthbearer.OAuthBearerLoginModule"
        ' required unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";',
        # The broker then hangs up on a connection whose token has expired.
        f"{LISTENER}.oauthbearer.connections.max.reauth.ms": "600000",
    }
    with LocalBroker(0, tmp_path_factory.mktemp("logins"), properties=properties) as broker:
        yield broker.address


def oauth(address, issuer):
    url = f"http://127.0.0.1:{issuer.server_port}/token"
    login = ("SASL_PLAINTEXT", "OAUTHBEARER", "app", "client-secret")
    return Connection(address, *login, sasl_token_url=url, sasl_token_scope="kafka")


def commit(connection, topic, pauses=(0,)):
    """Use both clients, and give the offsets of one record a transaction."""

    async def produce():
        offsets = []
        async with AIOKafkaProducer(transactional_id=topic, **connection.aiokafka()) as producer:
            for pause in pauses:
                await asyncio.sleep(pause)
                async with producer.transaction():
                    offsets.append((await producer.send_and_wait(topic, b"hello")).offset)
        return offsets

    connection.check()
    admin = KafkaAdminClient(**connection.kafka_python())
    admin.create_topics({topic: {"num_partitions": 1, "replication_factor": 1}})
    admin.close()
    return asyncio.run(produce())


def test_a_plain_login(address, prefix):
    connection = Connection(address, "SASL_PLAINTEXT", "PLAIN", "alice", "plain-secret")
    assert commit(connection, prefix) == [0]
    with pytest.raises(HorocastError, match="'alice' or its password"):
        replace(connection, sasl_password="wrong").check()


def test_a_client_outlives_its_token(address, issuer, prefix):
    issuer.life = 6
    assert commit(oauth(address, issuer), prefix, (0, 6)) == [0, 2]


def test_a_token_in_a_file_is_read_at_each_login(address, prefix, tmp_path):
    file = tmp_path / "token"
    login = ("SASL_PLAINTEXT", "OAUTHBEARER")
    connection = Connection(address, *login, sasl_token_file=str(file), sasl_extensions="pool=a")
    file.write_text(jwt(life=-60))
    with pytest.raises(HorocastError, match="refused the token"):
        connection.check()
    file.write_text(jwt() + "\n")
    assert commit(connection, prefix) == [0]


def test_a_failed_login_says_who_objected(address, issuer):
    for change, message in [
        ({"sasl_password": "wrong"}, "gives no token to 'app'"),
        ({"sasl_token_scope": "other"}, "refused the token"),
        ({"sasl_token_url": f"http://127.0.0.1:{free_port()}"}, "OAuth server .* does not answer"),
    ]:
        with pytest.raises(HorocastError, match=message):
            replace(oauth(address, issuer), **change).check()


def test_a_token_is_shared_renewed_early_and_kept_while_its_issuer_is_down(issuer):
    now = 0
    tokens = Tokens(oauth("127.0.0.1:1", issuer), lambda: now)
    first, now = tokens.token(), 299
    assert tokens.token() == first
    now = 301
    assert (second := tokens.token()) != first
    issuer.status, now = 503, 900
    assert tokens.token() == second
    now = 902
    with pytest.raises(HorocastError, match="status 503"):
        tokens.token()


def test_msk_gets_a_token_that_amazon_s_signer_made(monkeypatch, tmp_path):
    for name, value in {
        "AWS_ACCESS_KEY_ID": "MADEUPKEY",
        "AWS_SECRET_ACCESS_KEY": "made-up-secret",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    # Signing is done here, and this name is never looked up.
    connection = Connection(
        "b-1.x.c2.kafka.eu-west-1.amazonaws.com:9098", "SASL_SSL", "AWS_MSK_IAM"
    )
    settings = connection.aiokafka()
    token = asyncio.run(settings["sasl_oauth_token_provider"].token())
    query = parse_qs(urlsplit(base64.urlsafe_b64decode(token + "==").decode()).query)
    assert (settings["sasl_mechanism"], query["Action"]) == (
        "OAUTHBEARER",
        ["kafka-cluster:Connect"],
    )
    key, _, region, *_ = query["X-Amz-Credential"][0].split("/")
    assert (key, region) == ("MADEUPKEY", "eu-west-1")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sasl_mechanism": "OAUTHBEARER"}, "one of --sasl-token-url and --sasl-token-file"),
        ({"sasl_mechanism": "OAUTHBEARER", "sasl_token_url": "https://a"}, "--sasl-username"),
        ({"sasl_mechanism": "PLAIN", "sasl_token_file": "f"}, "needs --sasl-mechanism OAUTHBEARER"),
        ({"sasl_mechanism": "AWS_MSK_IAM"}, "--sasl-aws-region"),
    ],
)
def test_login_settings_that_cannot_work_are_refused(settings, message, monkeypatch):
    monkeypatch.delenv("AWS_REGION", raising=False)
    with pytest.raises(HorocastError, match=message):
        Connection(security_protocol="SASL_SSL", **settings)
