-- wrk's script: makes the requests, and checks every response.
-- Arguments: BODIES_FILE KEYS AUTHORIZATION STATUS HEADER VALUE.
-- The file has a body on each line, and they are used in turn. KEYS says what replaces their @SLUG@:
-- "none" for a GET, "new:PREFIX" for a fresh one each time, or a count of stored ones to pick from.
-- luacheck: globals wrk init request response setup done wrong

local threads = {}
local status, header, value

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  local bodies = {}
  for line in io.lines(args[1]) do
    table.insert(bodies, { line:match("^(.-)@SLUG@(.*)$") })
  end
  status, header, value = tonumber(args[4]), args[5], args[6]
  wrong = 0
  wrk.headers["Host"] = "cms.example"
  wrk.headers["User-Agent"] = "publisher/1.0"
  wrk.headers["Accept"] = "application/json"
  wrk.headers["Authorization"] = args[3]
  wrk.headers["Content-Type"] = "application/json"

  local function post(prefix, number)
    local body = bodies[number % #bodies + 1]
    return wrk.format("POST", nil, nil, body[1] .. prefix .. number .. body[2])
  end
  local get = wrk.format("GET")
  local prefix, stored, sent = args[2]:match("^new:(.*)"), tonumber(args[2]), 0
  -- Requests are built beforehand where they are few, so that wrk does not limit the rate of large ones.
  local built = {}
  if stored and stored <= #bodies then
    for number = 1, stored do
      built[number] = post("stored-", number)
    end
  end
  math.randomseed(os.time())
  function request()
    if stored then
      local number = math.random(stored)
      return built[number] or post("stored-", number)
    end
    sent = sent + 1
    return prefix and post(prefix, sent) or get
  end
end

-- wrk looks for this function before it calls init.
function request()
  return wrk.format()
end

function response(got, headers, body)
  if got ~= status or headers[header] ~= value or not body:find('"link"', 1, true) then
    wrong = wrong + 1
  end
end

function done(summary, latency)
  local errors = summary.errors
  local failed = threads[1]:get("wrong") + errors.connect + errors.read + errors.write + errors.timeout
  print("RESULT", summary.requests, summary.duration, latency:percentile(50), latency:percentile(99), failed)
end
