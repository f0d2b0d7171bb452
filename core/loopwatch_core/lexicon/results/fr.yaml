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
