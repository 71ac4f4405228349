workflow: customers
description: Loads the CRM's export whenever it arrives.
folder: growth
type: triggered
listens: [export_ready]
params: {rows: "0"}

tasks:
  load:
    type: shell
    code: echo "Loaded $rows customers."
  deduplicate:
    type: shell
    after: [load]
    code: echo "Merged the customers who share an address."
