# French.
terms:
  start: '\A[^\w\s#«]{0,3} ?'
  near: '\A.{0,70}?'
  short: '\A(?=.{0,64}$).{0,60}?'  # a headline that uses the same word is longer
rules:
  - id: fr.no_errors
    where: [opening, brief, closing, message]
    means: ok
    patterns: '\b(?:sans|aucune?|0|zéro|pas d.) ?(?:erreur|échec|problème|anomalie)|\A(?:taux|marge) d.erreur|\Aerreur (?:type|standard|moyenne)'
    matches: ['Aucune erreur détectée']
    rejects: ['Erreur : disque plein']
  - id: fr.error_label
    where: opening
    means: failed
    patterns:
      - '<<start>>(?:erreur|échec|echec)(?: \d{1,6})?\s?(?:[:!]|$)|<<start>>(?:erreur|échec) (?:lors|pendant|interne|inattendue|inconnue|serveur|réseau|fatale|(?:de la |de l.|de |du |d.)(?:connexion|serveur|authentification|validation|syntaxe|envoi|paiement|requête|lecture|écriture|téléchargement|enregistrement|opération|création|mise à jour|traitement|chargement))'
      - '\A.{0,20}une? (?:erreur|problème)(?: \w{1,12})? (?:est survenu|s.est produit|a eu lieu)'
    matches: ['Erreur : disque plein', 'Échec de la connexion']
    rejects: ['Échec et mat en trois coups']
  - id: fr.nothing_found
    where: [brief, message]
    means: empty
    patterns: '\A.{0,20}\b(?:aucune? (?:résultat|donnée|correspondance|(?:\w{1,20} ){1,3}(?:trouvé|ne correspond))|pas de résultat)'
    matches: ['Aucun résultat']
    rejects: ['3 résultats']
  - id: fr.failure
    where: brief
    means: failed
    patterns:
      - '(?:\A\W{0,3}|[,:.] )impossible d[e''’]|<<near>>\bn.(?:a|ai|avons|ont) (?:pas )?pu\b|<<near>>\bn.a pas (?:abouti|été (?:envoy|enregistr|trouv|effectu))|réessaye[rz]'
      - '<<near>>\b(?:indisponible|n.est pas disponible (?:pour le|actuel)|injoignable|inaccessible|ne répond pas|en maintenance|hors service|(?:accès|permission|autorisation) (?:refus|interdit)|non autorisé|n.(?:avez|êtes) pas (?:les droits|l.autorisation|autorisé|accès|la permission)|introuvable|non trouvé|n.existe pas|existe déjà|trop de (?:requêtes|tentatives|demandes)|(?:solde|fonds|stock|droits|crédit) insuffisant|(?:champ|paramètre).{0,30}(?:obligatoire|requis|manquant))'
      - '<<near>>\b(?:(?:session|jeton|clé|mot de passe|identifiants).{0,16}(?:expir|incorrect|invalide)|(?:limite|quota|délai).{0,30}(?:dépassé|atteint|expiré|épuisé)|(?:connexion|requête|demande|opération|paiement|carte|transaction|envoi|authentification|téléchargement).{0,24}(?:refusé|rejeté|échoué|interrompu))'
      - '<<short>>\b(?:invalides?|non valide|n.est pas valide|incorrecte?s?|a échoué)\b'
    matches: ['Impossible de joindre le serveur', 'Fichier introuvable', 'Date invalide']
    rejects: ['Mission : Impossible']
  - id: fr.tells_of_failure
    where: sentence
    means: failed
    patterns:
      - '\bn.(?:a|ai|avons|ont|avez) (?:pas )?(?:pu|réussi|abouti)\b|\b(?:impossible|incapable|impossibilité) d[e''’]|(?<!mission)(?<!:)(?<!est) impossible\b|\b[ée]chou(?:é|e)|\b[ée]chec (?:d[eu''’]|lors|à|au|pendant|en|dans|sur)|\ben échec\b'
      - '\bune erreur\b|\berreur (?:lors|pendant|durant|en|dans|à|au|sur|apparue|d[eu''’])|\A\W{0,3}erreur\s?[,;(]|code d.erreur'
      - '\b(?:invalide|incorrecte?|erronée?|introuvable)s?\b|\bnon (?:valable|valide|reconnu|trouvé)|\b(?:n.est|ne sont) pas (?:une? |des )?(?:\S{1,24} ){0,4}(?:valide|valable|correct|reconnu)|\bn.existe(?:nt)? pas|\bpas (?:été trouvé|au bon format)|\bn.(?:a|avez) pas (?:l.|la |les )(?:droit|autorisation|permission)|\A\W{0,3}mauvaise? '
    matches: ['Connexion impossible (42)']
    rejects: ['Mission : Impossible']
  - id: fr.cannot_be_done
    where: sentence
    means: reported
    patterns: '\bne (?:\w{2,3} )?(?:peu[tx]|peuvent|pouvez|pouvons|pourra|parvient)\b|\b(?:pas|non) (?:autorisé|permis|prise?s? en charge|supporté|géré|accepté|possible|disponible)|\best impossible|\b(?:a expiré|été (?:refusé|rejeté))|\binterdite?s?\b'
    matches: ['Cette entrée ne peut pas être annotée']
    rejects: ['Cette entrée peut être annotée']
  - id: fr.aside
    where: aside
    means: ok
    patterns: '\b(?:si|s.il(?! vous)|lorsque|quand|en cas d)\b|ne peut (?:pas )?être annulée?\W{0,2}$|\A(?:(?!\b(?:pas|non)\b).){0,120}(?:avec succès|a bien été|confirmée?[.!])|\A\W{0,3}(?:avertissement|attention|remarque|astuce)\b|\b(?:sans|aucune?) (?:erreur|échec)|\A(?:(?!\b(?:pas|non|ne)\b).){0,40}\b(?:créé|envoyé|enregistré|terminé|supprimé)e?s?\s?[.:,]'
    matches: ['Réservation confirmée.']
    rejects: ['Pas enregistré avec succès']
  - id: fr.message_of_success
    where: message
    means: ok
    patterns: 'avec succès|a bien été|\Asuccès'
    matches: ['Créé avec succès']
    rejects: ['Erreur : disque plein']
  - id: fr.error_page
    where: title
    means: failed
    patterns: '\A(?:[45]\d\d\W{0,3})?(?:page (?:introuvable|non trouvée)|accès (?:refusé|interdit)|service indisponible|erreur)(?: [45]\d\d)?\W{0,3}$'
    matches: ['Page introuvable']
    rejects: ['Échec et mat en trois coups']
