from api.cli.auditing import proving, reports
from api.cli.declaring import Subject

audit = Subject("audit", "Query history, and prove that it is whole and unchanged.")

for verb in (reports.log, reports.changes, reports.access, reports.production, reports.difference):
    audit.listing(verb)
audit.query(reports.blame)
audit.query(reports.provenance)

audit.query(proving.key)
audit.query(proving.checkpoint)
audit.query(proving.export)
audit.query(proving.evidence)
audit.query(proving.verify)
audit.query(proving.restore)
audit.command(proving.rekey)
