workflow: ingest
type: triggered
listens: [file_arrived]
params: {path: "", size: "0"}
tasks:
  count:
    type: shell
    code: echo "$path has $(wc -l < "$path") lines in $size bytes"
