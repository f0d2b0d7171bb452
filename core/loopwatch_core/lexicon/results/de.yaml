# German.
terms:
  start: '\A[^\w\s#«]{0,3} ?'
  near: '\A.{0,70}?'
  short: '\A(?=.{0,64}$).{0,60}?'  # a headline that uses the same word is longer
rules:
  - id: de.no_errors
    where: [opening, brief, closing, message]
    means: ok
    patterns: '\b(?:ohne|keine?|0|null) (?:fehler|probleme|störung)|fehlerfrei|\A(?:fehler(?:quote|rate)|standardfehler|stichprobenfehler)|\Afehler: 0\b'
    matches: ['Fertig, keine Fehler']
    rejects: ['Fehler: kein Netz']
  - id: de.error_label
    where: opening
    means: failed
    patterns:
      - '<<start>>(?:\w{0,24}fehler|ausnahme|fehlgeschlagen)(?: \d{1,6})? ?(?:[:!]|\.?$)|<<start>>(?:fehler (?:beim?|während)\b|(?:interner|unerwarteter|unbekannter) \w{0,12}fehler)'
      - '\A.{0,40}\b(?:ein (?:\w{1,16} )?(?:fehler|problem) (?:ist )?aufgetreten|trat ein (?:\w{1,16} )?fehler)'
    matches: ['Fehler beim Speichern', 'Es ist ein Fehler aufgetreten.']
    rejects: ['Fehler sind menschlich']
  - id: de.nothing_found
    where: [brief, message]
    means: empty
    patterns: '\A.{0,24}\b(?:keine (?:\w{1,20} )?(?:ergebnisse|treffer|daten|einträge)|keine (?:\w{1,24} ){1,2}gefunden|nichts gefunden)'
    matches: ['Keine Treffer']
    rejects: ['3 Treffer']
  - id: de.failure
    where: brief
    means: failed
    patterns:
      - '<<near>>\bkonnten? (?:\S{1,30} ){0,4}(?:nicht|keine?) |<<near>>\bkann (?:\S{1,30} ){0,2}nicht \w{3,24} werden|schief ?ge(?:laufen|gangen)|(?:später|minuten?) (?:erneut|noch einmal|nochmal)|versuchen sie es'
      - '<<near>>\b(?:nicht (?:erreichbar|gefunden|autorisiert|berechtigt|möglich\W{0,2}(?:$|[:,.]))|(?:derzeit|momentan|vorübergehend|zurzeit|aktuell|dienst|server|service) (?:ist )?nicht verfügbar|antwortet nicht|wartungsarbeiten|zugriff (?:wurde )?verweigert|keine (?:berechtigung|verbindung)|existiert (?:nicht|bereits)|zu viele (?:anfragen|versuche)|zeitüberschreitung|(?:guthaben|deckung|speicherplatz|bestand).{0,12}nicht aus|unzureichende|nicht genügend|pflichtfeld)'
      - '<<near>>(?:(?:sitzung|token|schlüssel|passwort|anmeldedaten).{0,16}(?:abgelaufen|falsch|ungültig)|(?:limit|kontingent).{0,30}(?:überschritten|erreicht|aufgebraucht|erschöpft)|(?:verbindung|anfrage|vorgang|abfrage|zahlung|karte|transaktion|überweisung|versand|anmeldung|authentifizierung|upload|download|buchung|speichern).{0,30}(?:abgelehnt|fehlgeschlagen|verweigert|unterbrochen|gescheitert))'
      - '<<short>>\b(?:ungültig\w{0,2}|fehlgeschlagen)\b'
    matches: ['Die Datei konnte nicht gelesen werden.', 'Zugriff verweigert', 'Ungültiges Datum']
    rejects: ['Die Datei wurde gelesen.']
  - id: de.tells_of_failure
    where: sentence
    means: failed
    patterns:
      - '\bkonnten?\b.{0,120}\b(?:nicht|kein\w{0,2})\b|\bnicht\b.{0,60}\bkonnten?\b|\b(?:fehlgeschlagen|gescheitert|scheiterte|misslungen|fehlschlug)\b|\bschlug\w{0,2}\b.{0,60}\bfehl\b|\bnicht (?:erfolgreich|in der lage|geklappt|funktioniert)'
      - '(?:fehler|problem)\b.{0,100}\b(?:aufgetreten|festgestellt)|\b(?:trat|gab)\b.{0,60}(?:fehler|problem)\b|fehler (?:beim?|während|in|im|aufgetreten)\b|\A\W{0,3}(?:\w{1,20} )?\w{0,20}fehler ?[,;:(]|\bfehlercode\b'
      - '\b(?:ungültig|unzulässig|fehlerhaft)\w{0,2}\b|\b(?:kein\w{0,2}|nicht) (?:gültig|korrekt|zulässig)|\bnicht (?:gefunden|vorhanden|erkannt|autorisiert|berechtigt|erreichbar)|\b(?:kein\w{0,2}|nicht) .{0,80}gefunden|\bexistiert nicht|\bverweigert\b|\b(?:nicht die|keine|fehlende) (?:\w{1,16} )?(?:berechtigung|rechte)|zeitüberschreitung|\A\W{0,3}(?:falsche|unbekannte)[rs]? '
    matches: ['Die Transaktion scheiterte']
    rejects: ['Die Transaktion lief']
  - id: de.cannot_be_done
    where: sentence
    means: reported
    patterns: '\b(?:kann|kannst|können|darf|darfst|dürfen|lässt|lassen)\b.{0,120}\b(?:nicht|kein\w{0,2})\b(?! nur)|\bnicht\b.{0,60}\bwerden (?:kann|können)|\bnicht (?:erlaubt|gestattet|zugelassen|unterstütz|möglich|verfügbar)|\bunmöglich\b|\b(?:wurde|ist) (?:abgelehnt|abgelaufen|falsch)|zurückgewiesen'
    matches: ['Kann das Feld nicht löschen.']
    rejects: ['Das Feld kann leer sein.']
  - id: de.aside
    where: aside
    means: ok
    patterns: '\b(?:wenn|falls|sollte|ob)\b|nicht (?:mehr )?rückgängig|(?<!nicht )\b(?:erfolgreich|bestätigt[.!])|\A\W{0,3}(?:warnung|hinweis|tipp)\b|\b(?:ohne|keine?) fehler|\A(?:(?!nicht|kein).){0,40}\b(?:erstellt|gesendet|gespeichert|angelegt|abgeschlossen|entfernt|gelöscht)[.:,]'
    matches: ['Erfolgreich gebucht.']
    rejects: ['Nicht erfolgreich']
  - id: de.message_of_success
    where: message
    means: ok
    patterns: '(?<!nicht )erfolgreich'
    matches: ['Erfolgreich gespeichert']
    rejects: ['Fehler beim Speichern']
  - id: de.error_page
    where: title
    means: failed
    patterns: '\A(?:[45]\d\d\W{0,3})?(?:seite nicht gefunden|zugriff verweigert|dienst nicht verfügbar|fehler)(?: [45]\d\d)?\W{0,3}$'
    matches: ['Seite nicht gefunden']
    rejects: ['Fehler sind menschlich']
