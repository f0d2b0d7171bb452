# Korean.
terms:
  start: '\A[^\w\s#«]{0,3} ?'
rules:
  - id: ko.no_errors
    where: [opening, brief, closing, message]
    means: ok
    patterns: '(?:오류|에러|문제|이상|실패)(?:가|는|이)? ?(?:없|발견되지 않|[: ]{0,2}0 ?[건개])|\A(?:오류|에러|실패) ?(?:율|률|수)'
    matches: ['오류가 없습니다']
    rejects: ['오류가 발생했습니다']
  - id: ko.error_label
    where: opening
    means: failed
    patterns: '<<start>>(?:\w{1,10} ){0,2}(?:오류|에러|예외|실패)(?: ?\d{1,6})? ?(?:[:：!\](]|\.?$)|\A.{0,40}(?:오류|에러|문제|예외)가 발생(?:했습니다|하였습니다|했어요|하여)'
    matches: ['오류: 연결 끊김', '서버 오류가 발생했습니다']
    rejects: ['오류 처리 안내']
  - id: ko.nothing_found
    where: [brief, message]
    means: empty
    patterns: '\A.{0,24}(?:(?:결과|데이터|항목|내역)(?:가|이|를|을)? ?(?:없|찾을 수 없|찾지 못)|일치하는 .{0,16}없)'
    matches: ['검색 결과가 없습니다']
    rejects: ['결과 3건']
  - id: ko.failure
    where: brief
    means: failed
    patterns:
      - '\A.{0,40}(?:실패(?:했|하였)(?:습니다|어요)|[할을올낼열] 수 없(?:습니다|어요|음)|지 못했습니다|존재하지 않|응답(?:하지 않|이 없)|(?:거부|거절)되었|점검 중)|다시 (?:시도|로그인)'
      - '\A.{0,40}(?:권한이 없|만료되었|유효하지 않|올바르지 않|잘못되었|부족합니다|(?:잔액|재고) 부족|(?:시간|한도|제한|할당량|횟수).{0,4}초과|너무 많습니다|필수(?:입니다| 항목)|누락되었|(?:입력|지정|설정|등록)되지 않았|이미 (?:존재|사용 중|등록)|(?:인증|로그인)이 필요)|\A잘못된 .{1,16}(?:입니다|$)'
    matches: ['저장에 실패했습니다.', '권한이 없습니다']
    rejects: ['실패는 성공의 어머니']
  - id: ko.message_of_success
    where: message
    means: ok
    patterns: '완료되었|성공|정상'
    matches: ['저장이 완료되었습니다']
    rejects: ['오류: 연결 끊김']
  - id: ko.error_page
    where: title
    means: failed
    patterns: '\A(?:[45]\d\d\W{0,3})?(?:페이지를 찾을 수 없습니다|접근이 거부되었습니다|서비스 점검 중|오류)(?: [45]\d\d)?\W{0,3}$'
    matches: ['페이지를 찾을 수 없습니다']
    rejects: ['오류 처리 안내']
