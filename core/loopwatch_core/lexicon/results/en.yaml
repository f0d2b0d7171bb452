rules:
  - id: en.status.ok
    where: status_value
    means: ok
    words: ok success
