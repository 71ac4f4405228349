workflow: notice
description: Tell travellers of a disrupted day. The workflow disruption runs it.
folder: examples
params:
  day: {type: date, required: true}
  cancelled: {type: integer, required: true, min: 1}

tasks:
  post:
    type: shell
    code: echo "$cancelled flights from New York were cancelled on $day."
