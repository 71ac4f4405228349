"""From a file to a sign-off, and on into another workflow."""

from tests.console.support import sign_in, stranger

PUBLISHING = """
workflow: publishing
params: {region: {required: true}}
tasks:
  post: {type: shell, code: 'echo "${region}"'}
"""
CLOSE = """
workflow: close
defaults: {retries: 3, retry_delay: 30s, retry_backoff: 2, timeout: 1h}
params:
  region: {default: eu, choices: [eu, us], description: Whose books}
  limit: {type: integer, default: 1000, min: 1, required: true}
tasks:
  sign_off: {type: approval, approvers: [admin], description: Publish the books?}
  publish: {type: workflow, run: publishing, after: [sign_off], with: {region: "${region}"}}
"""


def test_the_books_are_published_once_they_are_approved(api, cli, write, shared_server):
    cli("apply", write("publishing.yaml", PUBLISHING), "--submit")
    cli("apply", write("close.yaml", CLOSE), "--submit")
    before = len(api.events())
    cli("apply", write("again.yaml", cli("workflow", "export", "close").out), "--submit")
    assert len(api.events()) == before
    cli("run", "close", "-p", "region=us")
    asking = api.instance("close.sign_off", "running")
    assert "Publish the books?" in cli("explain", "close.publish").out
    with stranger(shared_server.url) as browser:
        sign_in(browser, api)
        page = browser.get(f"/p/{api.project}/instances/{asking['id']}")
        assert f"{asking['id']}/approve" in page.text

    cli("instance", "approve", "close.sign_off", "--reason", "Totals match")

    assert api.finished(asking["run"])["state"] == "succeeded"
    assert api.log("publishing.post") == "us\n"
