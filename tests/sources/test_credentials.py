import pytest

from pycodemode.sources.credentials import find_secrets, hide

SECRET = "s3cr3t-Value-0042"


@pytest.mark.parametrize(
    ("values", "arguments"),
    [
        *(({name: SECRET}, []) for name in ("GITHUB_TOKEN", "X-Api-Key", "clientSecret", "DB_PASS", "PGPASSWORD")),
        ({"Authorization": f"Bearer {SECRET}"}, []),
        ({"AUTH_HEADER": f"Bearer {SECRET}"}, []),
        ({"Cookie": f"theme=dark; sid={SECRET}"}, []),
        ({"DATABASE_URL": f"postgresql://app:{SECRET}@db/shop"}, []),
        ({"CONNECTION": f"Server=db; Password={SECRET};User=app"}, []),
        ({"API_HEADERS": f'{{"Authorization": "Bearer {SECRET}"}}'}, []),
        ({}, ["--api-key", SECRET]),
        ({}, [f"--token={SECRET}"]),
        ({}, ["-e", f"API_KEY={SECRET}"]),
        ({}, [f"--env=API_KEY={SECRET}"]),
        ({}, ["--header", f"Authorization: Bearer {SECRET}"]),
        ({}, ["-c", f"server --port 80 --token {SECRET} --quiet"]),
        ({}, ["-c", f"cd /srv && API_KEY='{SECRET}' server"]),
        ({}, [f"https://example.com/mcp?v=1&access_token={SECRET}#top"]),
        ({}, [f"https://{SECRET}@example.com/repo.git"]),
    ],
)
def test_a_credential_is_found_wherever_it_is_written(values, arguments):
    assert SECRET in find_secrets(values, arguments)


def test_ordinary_values_are_not_hidden(tmp_path):
    values = {
        "JIRA_PROJECT_KEY": "PLATFORM",
        "MAX_TOKENS": "100000",
        "TOKENIZER": "cl100k_base_large",
        "TOKEN_FILE": "/run/secrets/token-file",
        "AUTH_URL": "https://example.com/authorize",
        "GIT_AUTHOR_EMAIL": "robot@example.com",
        "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path),
        "PATH": "/usr/local/bin:/usr/bin",
        "EMPTY_TOKEN": "",
    }
    assert find_secrets(values, ["--no-auth", "@scope/server-package", "--key", "--verbose-logging"]) == set()


def test_a_weak_password_is_hidden_in_its_url_only():
    secrets = find_secrets({"DB": "postgresql://postgres:postgres@db/shop"})
    assert hide("postgres at postgresql://postgres:postgres@db", secrets) == "postgres at postgresql://[hidden]db"
