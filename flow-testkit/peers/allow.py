"""Gives a user of Kafka rights: allow.py BROKERS USER KIND:NAME:OPERATION,... ..."""

import re
import sys

from confluent_kafka import admin


def bindings(user: str, right: str) -> list[admin.AclBinding]:
    kind, name, operations = right.split(":")
    return [
        admin.AclBinding(
            admin.ResourceType[kind.upper()],
            name.rstrip("*"),
            admin.ResourcePatternType["PREFIXED" if name.endswith("*") else "LITERAL"],
            f"User:{user}",
            "*",
            admin.AclOperation[re.sub("(?<=.)(?=[A-Z])", "_", operation).upper()],
            admin.AclPermissionType.ALLOW,
        )
        for operation in operations.split(",")
    ]


def main(brokers: str, user: str, *rights: str) -> None:
    client = admin.AdminClient({"bootstrap.servers": brokers})
    for created in client.create_acls([one for right in rights for one in bindings(user, right)]).values():
        created.result()


if __name__ == "__main__":
    main(*sys.argv[1:])
