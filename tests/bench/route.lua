-- For wrk. Its arguments are the method, a file that holds the body or else nothing, and any tokens, which take turns.
function init(arguments)
  wrk.method = arguments[1]
  if (arguments[2] or "") ~= "" then
    wrk.body = io.open(arguments[2]):read("*a")
  end
  requests, sent = { wrk.format() }, 0
  for at = 3, #arguments do
    wrk.headers["Authorization"] = "Bearer " .. arguments[at]
    requests[at - 2] = wrk.format()
  end
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end
