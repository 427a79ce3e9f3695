-- For wrk: each request comes from another address, after a pause. Its argument is the mean pause in milliseconds.
local pause

function init(arguments)
  pause = tonumber(arguments[1])
end

function request()
  wrk.headers["X-Forwarded-For"] = string.format("10.%d.%d.%d", math.random(255), math.random(255), math.random(255))
  return wrk.format()
end

function delay()
  return math.random(2 * pause)
end
