-- For wrk: every request is the same. Its arguments are the method and, if there is one, a file that holds the body.
function init(arguments)
  wrk.method = arguments[1]
  if arguments[2] then
    wrk.body = io.open(arguments[2]):read("*a")
  end
end
