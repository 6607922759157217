"""Answers each line of SQL on stdin with a line of JSON, in ClickHouse embedded by chdb."""

import json
import sys

from chdb.session import Session


def main(directory: str) -> None:
    with Session(f"{directory}/data?config-file={directory}/config.xml") as session:
        for statement in sys.stdin:
            try:
                result = session.query(statement, "TSVRaw")
                answer = result.data().strip() if result else ""
            except RuntimeError as error:
                answer = f"error: {error}"
            print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
