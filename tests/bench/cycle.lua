-- One worker for each of wrk's threads: publish, receive, settle. Arguments: a key, and a file of events.
local threads = {}

function setup(thread)
  thread:set("seed", #threads)
  table.insert(threads, thread)
end

function init(arguments)
  headers = { ["Authorization"] = "Bearer " .. arguments[1], ["Content-Type"] = "application/json" }
  publishes, settled, errors, step = {}, 0, 0, "publish"
  for event in io.lines(arguments[2]) do
    table.insert(publishes, wrk.format("POST", "/api/agent/publish", headers, event))
  end
  headers["Content-Length"] = nil
  receive = wrk.format("GET", "/api/agent/receive?waitSeconds=1", headers)
  math.randomseed(seed)
end

function request()
  if step == "publish" then return publishes[math.random(#publishes)] end
  if step == "receive" then return receive end
  return wrk.format("POST", "/api/agent/settle", headers, '{"outcome":"complete",' .. coordinates)
end

function response(status, _, body)
  if status ~= 200 then
    errors, step = errors + 1, "publish"
  elseif step == "publish" then
    step = "receive"
  elseif step == "receive" then
    coordinates, step = body:sub((body:find('"coordinates":', 1, true))), "settle"
  else
    settled, step = settled + 1, "publish"
  end
end

function done(summary)
  local settled, errors = 0, 0
  for _, thread in ipairs(threads) do
    settled, errors = settled + thread:get("settled"), errors + thread:get("errors")
  end
  print(string.format("cycles %d errors %d microseconds %d", settled, errors, summary.duration))
end
