"""An SMTP server that prints one line of JSON for each step of each email.

While a file `refuse-<STEP>` is in its directory it gives that file's text as
its reply to the step, and while a file `stall-<STEP>` is there it gives none.
The steps are MAIL, RCPT, DATA (before it keeps the email) and KEPT (after).
"""

import argparse
import asyncio
import email
import email.policy
import json
import pathlib
import ssl
import uuid

from aiosmtpd.smtp import SMTP, AuthResult


def say(**fields):
    print(json.dumps(fields), flush=True)


def read(content):
    message = email.message_from_bytes(content, policy=email.policy.default)
    bodies = {
        part.get_content_subtype(): part.get_content().replace("\r\n", "\n")
        for part in message.walk()
        if not part.is_multipart()
    }
    return {
        "headers": {name: str(value) for name, value in message.items()},
        "subject": str(message["Subject"]),
        "text": bodies.get("plain"),
        "html": bodies.get("html"),
    }


class Handler:
    def __init__(self, options):
        self.options = options

    async def step(self, name):
        say(step=name)
        while (self.options.directory / f"stall-{name}").exists():
            await asyncio.sleep(0.01)
        try:
            return (self.options.directory / f"refuse-{name}").read_text()
        except FileNotFoundError:
            return None

    async def handle_MAIL(self, server, session, envelope, address, options):
        if refusal := await self.step("MAIL"):
            return refusal
        envelope.mail_from = address
        return "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("refused"):
            return f"550 5.1.1 <{address}>: no such mailbox"
        if refusal := await self.step("RCPT"):
            return refusal
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if refusal := await self.step("DATA"):
            return refusal
        name = uuid.uuid4().hex
        kept = read(envelope.content) if not self.options.delay else {}
        say(email={"id": name, "to": envelope.rcpt_tos, **kept})
        await asyncio.sleep(self.options.delay)
        return await self.step("KEPT") or f"250 Ok: queued as {name}"


def authenticate(server, session, envelope, mechanism, login):
    is_known = (login.login, login.password) == (b"acme", b"right")
    return AuthResult(success=is_known, handled=False)


async def serve(options):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(options.certificate, options.key)
    server = await asyncio.get_running_loop().create_server(
        lambda: SMTP(
            Handler(options),
            hostname="localhost",
            enable_SMTPUTF8=True,
            tls_context=tls if options.tls == "starttls" else None,
            require_starttls=True,
            authenticator=authenticate,
            auth_required=True,
            auth_require_tls=options.tls == "starttls",
        ),
        "127.0.0.1",
        0,
        ssl=tls if options.tls == "implicit" else None,
        backlog=1024,
    )
    say(port=server.sockets[0].getsockname()[1])
    await server.serve_forever()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("directory", type=pathlib.Path)
parser.add_argument("tls", choices=["starttls", "implicit", "none"])
parser.add_argument("certificate")
parser.add_argument("key")
parser.add_argument("delay", type=float, help="seconds; skips reading emails")
asyncio.run(serve(parser.parse_args()))
