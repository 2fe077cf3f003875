-- wrk's script: makes the requests, and checks every response.
-- Arguments: METHOD BODY_FILE KEYS STATUS HEADER VALUE. In the body, @ALIAS@ is replaced as KEYS says:
-- "none" for a GET, "new:PREFIX" for a fresh one each time, or a count of stored ones to pick from.
-- luacheck: globals wrk init request response setup done wrong

local threads = {}
local status, header, value

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  local file = assert(io.open(args[2]))
  local before, after = file:read("*a"):match("^(.-)@ALIAS@(.*)$")
  file:close()
  status, header, value = tonumber(args[4]), args[5], args[6]
  wrong = 0
  wrk.headers["Host"] = "cms.example"
  wrk.headers["Authorization"] = "Bearer made-up"
  wrk.headers["Content-Type"] = "application/json"

  local function post(alias)
    return wrk.format("POST", nil, nil, before .. alias .. after)
  end
  local fixed = wrk.format(args[1])
  local prefix, stored, sent = args[3]:match("^new:(.*)"), tonumber(args[3]), 0
  -- Requests are built beforehand where they fit in memory, so that wrk does not limit the rate of large ones.
  local built = {}
  if stored and stored * #before < 32e6 then
    for number = 1, stored do
      built[number] = post("stored-" .. number)
    end
  end
  math.randomseed(os.time())
  function request()
    if stored then
      local number = math.random(stored)
      return built[number] or post("stored-" .. number)
    end
    sent = sent + 1
    return prefix and post(prefix .. sent) or fixed
  end
end

-- wrk looks for this function before it calls init.
function request()
  return wrk.format()
end

function response(got, headers, body)
  if got ~= status or headers[header] ~= value or not body:find('"url"', 1, true) then
    wrong = wrong + 1
  end
end

function done(summary, latency)
  local errors = summary.errors
  local failed = threads[1]:get("wrong") + errors.connect + errors.read + errors.write + errors.timeout
  print("RESULT", summary.requests, summary.duration, latency:percentile(50), latency:percentile(99), failed)
end
